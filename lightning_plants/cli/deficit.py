"""`lightning deficit`."""

from lightning_plants.cli.options import Parser


def deficit_command(parser: Parser, args: list[str]) -> int:
    option, about = parser.option, "frames, a video, or a camera's number or address"
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help=about)
    option("--out", "DIR", "a second run adds to it", required=True)
    option("--gate", "MODEL", "rejects blurry frames; each stage may be left out")
    option("--segmenter", "MODEL", "finds the greenery")
    option("--detector", "MODEL", "finds the dry plants")
    option("--threshold", "T", "the detector's (default: the one fit chose)", float)
    option("--least_greenery", "X", "of a frame (default: 0.4)", float)
    option("--blurry", "CLASS", "the gate's class to reject, if its name does not tell")
    option("--every", "N", "take each Nth frame of a video", int)
    option("--data.format", "X", "of the dry plants' labels, if unclear")
    parser.device()
    option("--interval", "MINUTES", "between a camera's shots (default: 15)", float)
    option("--hours", "FROM-TO", "in which a camera shoots (default: 07:00-19:00)")
    option("--wait", "SECONDS", "before a new shot, after a rejection (default: 60)", float)
    option("--retries", "N", "new shots after a rejection (default: 3)", int)
    option("--rounds", "N", "stop after N scheduled times (default: never)", int)
    return parser.call("deficit", args)
