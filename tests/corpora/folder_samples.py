"""One table, and one transcript in each format, for the tests of `prepare folder`."""

import json

from hypothesis import settings

deterministic = settings(derandomize=True, deadline=None, max_examples=30)

TABLE = """path,text,speaker,split,start,end
a.mp4,NA,007,train,0.8,1.2
a.mp4,"Bună, lume",007,train,2,3.5
sub/b.mp4,null,bo,test,,
"""
# Each says "sì" from 0.2 to 0.6 s, and "no" from 0.6 to 1 s.
TRANSCRIPTS = {
    "srt": "1\n00:00:00,200 --> 00:00:00,600\n<i>Sì,</i>\n\n"
    "2\n00:00:00,600 --> 00:00:01,000\nno\n\n"
    "3\n00:00:01,000 --> 00:00:01,100\n[Music]\n",
    "vtt": "WEBVTT\n\nNOTE a remark\n\nfirst\n00:00.200 --> 00:00.600 align:start\n<v Ann>Sì\n\n"
    "second\n00:00.600 --> 00:01.000\n<c.red>no</c>\n",
    "json": json.dumps(
        {
            "segments": [
                {
                    "words": [
                        {"word": " Sì,", "start": 0.2, "end": 0.6},
                        {"word": " eh", "start": 0.6, "end": 0.6},
                        {"word": " 20"},
                        {"word": " no.", "start": 0.6, "end": 1},
                    ]
                }
            ]
        }
    ),
    "TextGrid": 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n1.2\n<exists>\n2\n'
    '"IntervalTier"\n"ann - phones"\n0\n1.2\n1\n0\n1.2\n"s"\n'
    '"IntervalTier"\n"ann - words"\n0\n1.2\n4\n0\n0.2\n""\n0.2\n0.6\n"sì"\n'
    '0.6\n1\n"no"\n1\n1.2\n"sp"\n',
}
