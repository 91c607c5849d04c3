"""What may be wrong with the data, as far as can be told without a model. Pure functions of columns.

measures   what is measured of one image, as a record
flags      from the measures of all images to the flags of each
"""
