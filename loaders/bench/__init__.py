"""`python -m loaders bench`: why training waits for data, and what to do about it.

    cli         options in, errors out as sentences
    subject     the dataset and transform to measure
    costs       what an image costs a CPU, as it is and with each remedy
    sweep       images a second for each number of workers
    findings    those measurements, and what follows from them for a model's step
    advice      the settings to paste, and the remedies in order
    page        all of that as text with bar charts, or as JSON

Only `subject`, `costs` and `sweep` touch data or need torch. The rest is arithmetic on `Findings`.
"""
