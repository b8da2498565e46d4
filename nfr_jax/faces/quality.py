def check_quality(face, detector):
    pass
