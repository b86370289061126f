"""One file per corpus, from its layout to manifest rows; transcripts, downloads and ASR labels."""
