"""Reading kheat's output."""

import re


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


def was_running(top, function):
    """Whether it has samples of its own. It has a row without any if only what interrupted it was sampled."""
    return any(each["name"] == function and each["self"] > 0 for each in top["rows"])


def folded_stacks(text):
    """Parses folded lines into pairs of [thread, root, ..., leaf] and a sample count."""
    lines = (line.rpartition(" ") for line in text.split("\n") if line)
    return [(stack.split(";"), int(samples)) for stack, _, samples in lines]


def misnamed(stacks, pattern):
    """The stacks in which a frame names a different owner than its thread does.

    `pattern` finds an owner's name, as in "burn_[ab]". The test workloads name each thread after
    the code that it runs, which makes the thread's name the truth for every sample.
    """
    return [(stack, samples) for stack, samples in stacks
            if (truth := re.match(pattern, stack[0]))
            and set(re.findall(pattern, ";".join(stack[1:]))) - {truth[0]}]
