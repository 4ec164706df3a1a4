"""Reading kheat's output."""


def names(answer):
    """The names of a JSON answer's rows, in order."""
    return [each["name"] for each in answer["rows"]]


def row(answer, name=None, **fields):
    """The one row of a JSON answer with this name and these fields. Fails if there is not one."""
    if name is not None:
        fields["name"] = name
    found = [each for each in answer["rows"] if fields.items() <= each.items()]
    if len(found) != 1:
        shown = "\n".join(map(str, (found or answer["rows"])[:15]))
        raise AssertionError(f"{len(found)} rows have {fields}; the rows begin:\n{shown}")
    return found[0]


def folded_stacks(text):
    """Parses folded lines into pairs of [thread, root, ..., leaf] and a sample count."""
    lines = (line.rpartition(" ") for line in text.split("\n") if line)
    return [(stack.split(";"), int(samples)) for stack, _, samples in lines]
