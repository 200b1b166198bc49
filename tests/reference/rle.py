"""The encoder of docs/format/rle.md. Slow and plain on purpose."""


def encode(fields, values):
    shifts, actions, starts, body = [8, 0][-fields.unsigned() :], {}, [], b""
    for channel in range(values.shape[2]):
        for shift in shifts:
            places, count = [-1], fields.unsigned()
            for _ in range(count):
                places.append(places[-1] + 1 + fields.unsigned())
            exceptions = {place: fields.unsigned() for place in places[1:]}
            data = (values[:, :, channel] >> shift & 255).ravel().tolist()
            starts.append(64 + len(body))
            body += segment(data, values.shape[1], exceptions, actions)
            body += bytes(len(body) % 2)
    header = b"".join(number.to_bytes(4, "little") for number in [len(starts), *starts])
    return header.ljust(64, b"\0") + body


def segment(data, columns, exceptions, actions):
    packets, held, at = [], 0, 0  # `held` is the length of the literal before, if it is one
    while at < len(data):
        run, rest = 1, columns - at % columns
        while run < 128 and data[at + run : at + run + 1] == [data[at]]:
            run += 1
        if held in (0, 128):
            before = "closed"
        elif held in (126, 127) or (held == 1 and at > 1 and data[at - 1] == data[at - 2]):
            before = held
        else:
            before = "open"
        starts_row, after = rest == columns, data[at + 2 : at + 4]
        pair_follows = run == 2 and len(after) == 2 and after[0] == after[1]
        context = (before, starts_row, min(run, 4), run < rest, run > rest, pair_follows)
        if at in exceptions:
            actions[context] = exceptions.pop(at)
        runs_at_first = run >= 3 or (run == 2 and (starts_row or before == "closed"))
        action = actions.get(context, 2 if runs_at_first else int(starts_row))
        length = min(run, [1, 1, rest, run][action] if action < 4 else action - 2)
        if length > 1:
            packets.append([257 - length, data[at]])
            held = 0
        elif action == 0 and before != "closed":
            packets[-1][0] += 1
            packets[-1].append(data[at])
            held += 1
        else:
            packets.append([0, data[at]])
            held = 1
        at += length
    assert not exceptions
    return b"".join(map(bytes, packets))
