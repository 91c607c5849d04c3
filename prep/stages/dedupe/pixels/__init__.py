"""What can be said of one picture or of two. Nothing here knows of a workspace.

decode, regions, signature  a stored image becomes a thumbnail and the codes of its regions
align, proof                whether a pair is one shot, or one picture
fine_print                  unless resizing may have hidden what sets the two apart
foreground                  what a picture shows in front of a backdrop that many share
"""
