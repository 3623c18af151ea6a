"""Linear SVMs on TF-IDF, and the linear blend of scores."""
