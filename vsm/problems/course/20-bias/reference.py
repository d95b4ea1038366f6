def reference(x, bias):
    return x + bias[:, None]
