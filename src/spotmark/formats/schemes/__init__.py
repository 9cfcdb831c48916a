"""What the formats of one kind of watermark share."""
