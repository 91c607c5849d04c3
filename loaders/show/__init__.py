"""`python -m loaders show`: a batch as the model gets it, in one picture.

    cli       options in, a line about each part of the batch out
    subject   the loader, and what is known of its classes and its normalisation
    samples   a batch of any form, taken apart into pictures, masks, objects and words
    sheet     those, drawn

A batch is read by what it holds, since a transform or a collate function may have made anything of it.
"""
