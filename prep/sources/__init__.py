"""A source in, one row for each input image out. Start reading at `scan`.

stores         give entries and their bytes: a folder, a URL, a zip, a tar
containers     give several pictures from one entry, and may imply a group
layout         templates, typed or guessed, turn a path into a split, a label and columns
annotations    readers that return columns, merged in one order

entries             reads an entry, from any store or container
listing, globs      which files are images
source, masks       the input images of one source, and its masks
surveys, surveyor   what each video, DICOM file or stack holds
pictures            a row for each of its pictures
pseudonyms          paths without patients' names
questions           what a scan asks where it is in doubt, and what a workspace has settled
rows, columns       the table that results, and the columns to publish
split_columns       columns that give splits under other names
names               names that are not UTF-8
"""
