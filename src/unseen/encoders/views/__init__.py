"""How a picture reaches a frozen backbone, one view to a file.

A backbone by itself squashes the picture to a square, which is the view `square`.
"""
