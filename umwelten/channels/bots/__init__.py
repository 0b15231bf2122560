"""What the chat bots share."""
