MARK = "the image's own"
