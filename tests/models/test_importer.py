"""ONNX models as people have them, damaged ones too."""

import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator

import vsm
from vsm.cli.main import cli, invoke
from vsm.compiler.models.operators import OPERATORS
from vsm.compiler.models.sources import model_of
from vsm.tensors.image import Image

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def model(text, opset=18, **weights):
    made = parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "my": 1]> g {text}')
    made.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return made


def perceptron():
    text = "(float[N, 16] x) => (float[N, 8] y) { h = MatMul(x, u) r = Relu(h) y = MatMul(r, v) }"
    made = model(text, u=floats(16, 32), v=floats(32, 8))
    names = "/net/first/MatMul", "/net/act/Relu", "/last/MatMul"
    for node, name in zip(made.graph.node, names, strict=True):
        node.name = name
    return made


def reference(made, *inputs):
    names = [each.name for each in made.graph.input]
    return ReferenceEvaluator(made).run(None, dict(zip(names, inputs, strict=False)))[0]


def refusal(kind, *arguments, **options):
    with pytest.raises(kind) as caught:
        vsm.compile(*arguments, **options)
    (diagnostic,) = caught.value.diagnostics
    return diagnostic


def test_the_guide_lists_the_operators():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text(encoding="utf-8")
    assert re.search(r"(?s)\nAbs .*?\n\n", page)[0].split() == sorted(OPERATORS)


def test_shape_arithmetic_and_constants_stay_on_the_host():
    made = model(
        """(float[B, T, 4] x) => (float[] y) {
            s = Shape(x) zero = Constant<value_ints = [0]>() b = Gather(s, zero)
            rest = Constant<value_ints = [-1]>() flat = Concat<axis = 0>(b, rest)
            r = Reshape(x, flat) n = Size(x) f = Cast<to = 1>(n) c = Atan(f) y = Mul(r, c)
            unused = Acos(x)
        }"""
    )
    x = floats(2, 4, 4)
    np.testing.assert_allclose(vsm.compile(made, x)(x), x.reshape(2, 16) * np.arctan(32), 1e-6)


@pytest.mark.parametrize("rows", [1, 2])
def test_a_branch_on_a_shape(rows):
    made = model(
        """(float[N] x) => (float[N] y) {
            n = Size(x) one = Constant<value_int = 1>() c = Equal(n, one)
            y = If(c)<then_branch = t() => (float[] a) { a = Neg(x) },
                      else_branch = e() => (float[] b) { b = Add(x, x) }>
        }"""
    )
    x = floats(rows)
    assert (vsm.compile(made, x)(x) == (-x if rows == 1 else 2 * x)).all()


def test_opset_11_has_axes_as_attributes_and_a_softmax_over_the_rest():
    text = "(float[2, 3, 4] x) => (float[] y) { s = Softmax(x) u = Unsqueeze<axes = [0]>(s)"
    x = floats(2, 3, 4)
    found = model_of(model(text + " y = ReduceSum<axes = [3]>(u) }", 11), ())(x)
    wanted = (np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)).sum(2)
    np.testing.assert_allclose(found, wanted[None, :, :, None], 1e-5)


def test_one_error_lists_all_that_is_missing_before_a_weight_is_read():
    made = model(
        """(float[4] x, int64[1] s) => (float[] y) {
            [first] a = Acos(x) [second] b = Acos(a) [third] c = my.Magic(b, w)
            [fourth] d = Reshape(c, s) [fifth] e = RandomNormal<shape = [4]>() y = Add(d, e)
        }""",
        w=floats(4),
    )
    made.graph.initializer[0].raw_data = b"short"
    assert refusal(vsm.CompileError, made).message == (
        "4 operators cannot be compiled: Acos, at `first`, `second`; RandomNormal, at `fifth`; "
        "Reshape whose `shape` depends on the values of an input, at `fourth`; my.Magic, at `third`"
    )


def test_an_operator_that_opset_11_had_replaced():
    made = model("(float[4] x) => (float[4] y) { r = Relu(x) y = Clip<max = 1.0>(r) }", 9)
    assert (
        "1 operator cannot be compiled: Clip as opset 9" in refusal(vsm.CompileError, made).message
    )


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ("y = Add(x, z)", "C5", "nothing gives `z` a value"),
        ("z = Neg(y) y = Add(x, z)", "C5", "`y` depends on itself"),
        ("y = Add(x)", "C5", "the node `Add 0` is malformed"),
        ("y = Relu<slope = 1>(x)", "C5", "slope"),
        ("[sum] y = Add(x, w)", "C7", "Add `sum`: .* shapes \\[4\\], \\[3\\]"),
        ("[narrow] z = Cast<to = 2>(x) y = Cast<to = 1>(z)", "C1", "Cast `narrow`: .* uint8"),
    ],
)
def test_a_malformed_graph(body, code, cause):
    found = refusal(vsm.Error, model(f"(float[4] x) => (float[4] y) {{ {body} }}", w=floats(3)))
    assert found.code == code and re.search(cause, found.message)


def test_nodes_out_of_order():
    made = model("(float[4] x) => (float[4] y) { y = Sub(z, x) z = Neg(x) }")
    assert model_of(made, ())(np.ones(4, np.float32)).tolist() == [-2] * 4


def test_a_damaged_file_gives_an_error_or_a_model(tmp_path):
    path, x = tmp_path / "m.onnx", floats(2, 16)
    data, own = perceptron().SerializeToString(), np.random.default_rng(1)
    for damaged in (b"", b"text\n", b"PK\x03\x04", data[:100], data[:-30]):
        path.write_bytes(damaged)
        assert refusal(vsm.InputError, path, x).code == "C5"
    assert refusal(vsm.InputError, tmp_path / "missing.onnx").code == "T1"
    refused = 0
    for position in [*range(130), *range(len(data) - 80, len(data))] * 3:
        path.write_bytes(data[:position] + own.bytes(1) + data[position + 1 :])
        try:
            read = model_of(path, ())
            read(*(np.ones((2, 16), dtype) for dtype, _ in read.declared.values()))
        except vsm.Error:
            refused += 1
    assert refused > 200


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model" / "m.onnx"
    path.parent.mkdir()
    onnx.save(perceptron(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def test_external_weights(external):
    x = floats(4, 16)
    wanted = reference(onnx.load(external), x)
    np.testing.assert_allclose(vsm.compile(external, x)(x), wanted, atol=1e-4)
    bare = onnx.load(external, load_external_data=False)
    assert "external file" in refusal(vsm.InputError, bare, x).message
    external.with_name("w.bin").write_bytes(bytes(100))
    assert "`u` cannot be read" in refusal(vsm.InputError, external, x).message


@pytest.mark.parametrize("location", ["../w.bin", "{}/w.bin", "link.bin", "up/w.bin", "w.bin"])
def test_external_weights_stay_in_the_folder(external, tmp_path, location):
    external.with_name("w.bin").rename(tmp_path / "w.bin")
    external.with_name("link.bin").symlink_to(tmp_path / "w.bin")
    external.with_name("up").symlink_to(tmp_path)
    made = onnx.load(external, load_external_data=False)
    for each in made.graph.initializer:
        each.external_data[0].value = location.format(tmp_path)
    external.write_bytes(made.SerializeToString())
    assert refusal(vsm.InputError, external, floats(4, 16)).code == "C5"


@pytest.mark.parametrize(
    ("examples", "kind", "message"),
    [
        ([], ValueError, r"`x` has the symbolic shape \[N, 4\], so it needs an example"),
        ([floats(2, 4)], TypeError, r"takes 2 inputs \(`x`, `i`\), not 1"),
        ([floats(2, 5), None], ValueError, r"`x` has shape \[N, 4\], not \[2, 5\]"),
        ([floats(2, 4), np.ones((3, 1), int)], ValueError, r"\[N, 1\], with N = 2, not \[3, 1\]"),
        ([floats(2, 4), floats(2, 1)], TypeError, "`i` is int64, not float32"),
    ],
)
def test_examples_that_do_not_fit(examples, kind, message):
    text = "(float[N, 4] x, int64[N, 1] i) => (float[] y) { f = Cast<to = 1>(i) y = Add(x, f) }"
    with pytest.raises(kind, match=message):
        vsm.compile(model(text), *examples)


def test_precision_report_and_errors_go_by_layer():
    made, x = perceptron(), rng.standard_normal((4, 16))  # the model says that it takes singles
    kernel = vsm.compile(made, x, precision={"*": "pseudo", "net": "half"})
    wanted = reference(made, x.astype(np.float32))
    errors, rows = kernel.errors(x), {row.line: row for row in kernel.report}
    assert errors["last"].total == pytest.approx(
        abs(kernel(x) - wanted).max() / abs(wanted).max(), 0.01
    )
    assert errors["net.act"].own == 0 < errors["last"].own < 1e-4 < errors["net.first"].own < 1e-2
    assert (rows["net.first"].flops, rows["last"].flops) == (2 * 4 * 16 * 32, 2 * 4 * 32 * 8)
    assert rows["last"].share == pytest.approx(2 * 4 * 32 * 8 / 131_072 / rows["last"].cycles)
    assert [name for name in rows if name != "net.act"] == ["net.first", "last"]
    assert kernel.report.cycles == kernel.program.board_cycles
    with pytest.raises(ValueError, match=r"no layer `net.frist`; did you mean `net.first`"):
        vsm.compile(made, x, precision={"net.frist": "half"})


def test_large_weights_are_written_once(monkeypatch):
    made = model("(float[512, 512] x) => (float[] y) { y = Add(x, w) }", w=floats(512, 512))
    kernel, written, write = vsm.compile(made), [], Image.write
    monkeypatch.setattr(Image, "write", lambda *given: written.append(write(*given)))
    for count in (2, 3, 4):
        x = floats(512, 512)
        assert (kernel(x) == reference(made, x)).all() and len(written) == count


def test_without_the_extra(monkeypatch):
    import vsm.compiler.models

    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "vsm.compiler.models.model")
    monkeypatch.delattr(vsm.compiler.models, "model")
    assert 'pip install ".[onnx]"' in refusal(vsm.CompileError, "m.onnx").help


def test_the_command(tmp_path, monkeypatch, capsys):
    def call(options):
        return invoke(cli, "vsm", ["compile", "m.onnx", *options.split()]), *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    made, x = perceptron(), floats(4, 16)
    onnx.save(made, "m.onnx")
    np.save("x.npy", x)
    status, out, _ = call("-o k --shape x=4x16 --precision last=half --report --errors x.npy")
    assert status == 0 and "on a board an estimated" in out and "own error" in out
    assert 1e-4 < abs(vsm.Kernel.load("k")(x) - reference(made, x)).max() < 1
    for options, cause in {
        "-o new": "needs --shape",
        "-o new --shape z=4x16": "there is no input `z`; the model has `x`",
        "-o new --shape 4x": "not a shape",
        "-o new --shape 4x16 --precision quarter": "not one of",
        "-o new --shape 4x16 --precision nowhere=half": "no layer `nowhere`",
        "-o new --errors m.onnx": "no array",
        "-o missing/new --shape 4x16": "does not exist",
        "-o m.onnx --shape 4x16": "overwrite the model",
    }.items():
        status, out, err = call(options)
        assert (status, out) == (2, "") and cause in err and not Path("new").exists()
