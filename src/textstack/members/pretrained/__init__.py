"""Members that start from a pretrained encoder or from word vectors."""
