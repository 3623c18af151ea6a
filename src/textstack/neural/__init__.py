"""Pretrained networks. Outside the child process, import only checkpoint, hub, lessons and process."""
