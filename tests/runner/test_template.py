import pickle
import stat

import numpy as np
import pytest

from fewdim._runner.template import Template

DESIGN = {"w": 2.5, "n": 4, "alloy": "steel", "wall thickness": 0.125}


@pytest.fixture
def fill(tmp_path):
    def fill(content, **changes):
        deck, run = tmp_path / "deck.inp", tmp_path / "run"
        deck.write_bytes(content if isinstance(content, bytes) else content.encode())
        run.mkdir(exist_ok=True)
        template = pickle.loads(pickle.dumps(Template.read(deck, DESIGN | changes)))
        template.write(run, DESIGN | changes)
        filled = (run / "deck.inp").read_bytes()
        return filled if isinstance(content, bytes) else filled.decode()

    return fill


@pytest.mark.parametrize(
    ("deck", "filled"),
    [
        ("{{w}} {{ n }} {{ alloy }}", "2.5 4 steel"),
        ("{{ 2*n + 1 }} {{ n // 3 }} {{ n / 2 }} {{ n**2 }}", "9 1 2.0 16"),
        ("{{ round(w * 3.1) }} {{ ceil(w) }} {{ floor(w) }} {{ w | int }}", "8 3 2 2"),
        ("{{ sqrt(n) }} {{ max(w, n) }} {{ cos(pi) }} {{ log10(100) }}", "2.0 4 -1.0 2.0"),
        ("{{-w}} {{ -n**2 }} {{ (-n)**2 }} {{ 2**3**2 }} {{ 2**-1 }}", "-2.5 -16 16 512 0.5"),
        ("{{ '%8.3f' % w }}|{{ '%-4d' % n }}|", "   2.500|4   |"),
        ("{{ '%10.3E' | format(w) }}{{ '{:6.2f}'.format(w) }}", " 2.500E+00  2.50"),
        ("GRID    {{ n | field(8) }}{{ field(w / 3, 8) }}", "GRID           40.833333"),
        ("{{ alloy | field(8) }}{{ field(2.1e11, 8) }}", "steel     2.1E11"),
        ("{{ field(-7.85432e-9, 8) }}{{ field(1234567.0, 8) }}", "-7.85E-91234567."),
        ("{{ 1e-5 }} {{ 0.1 + 0.2 }}", "1.0e-05 0.30000000000000004"),
        ("{{ inputs['wall thickness'] * 2 }} {{ wall thickness }}", "0.25 0.125"),
        ("{{ {'steel': {'E': 210}}[alloy]['E'] }}", "210"),
        ("{{ 1 if alloy == 'steel' else 2 }}{{ 'x' if n > 9 }}", "1"),
        ("{{ load | default(3) }} {{ w | default(3) }}", "3 2.5"),
        ("{{ load if load is defined else 3 }}", "3"),
        ("{{ '{{' }}1, 2}} {{ '}}' }}", "{{1, 2}} }}"),
        (".param a={{{ w }}*1u} b={{{n}}}", ".param a={2.5*1u} b={4}"),
        ("#{ {# {% if %} ${x} a{b{c {{ n }};}} #}\n\n", "#{ {# {% if %} ${x} a{b{c 4;}} #}\n\n"),
        ("a \r\n{{ n }}\r \n{{ w\r\n + 1 }}\x0c\r\n", "a \r\n4\r \n3.5\x0c\r\n"),
    ],
)
def test_a_deck_is_filled(fill, deck, filled):
    assert fill(deck) == filled


@pytest.mark.parametrize("choice", ["{{ n }}", "1e3", "007", "<a & 'b'>", "2*3", "None"])
def test_a_choice_stays_text(fill, choice):
    assert fill("{{ alloy }}", alloy=choice) == choice


def test_numpy_numbers_are_written_as_numbers(fill):
    assert fill("{{ w }} {{ n }}", w=np.float64(0.1), n=np.int64(3)) == "0.1 3"


def test_an_input_may_have_the_name_of_a_function(fill):
    assert fill("{{ pi * 2 }} {{ range }} {{ self }}", pi=1, range=2, self=3) == "2 2 3"


def test_numbers_of_any_size_fit_their_fields(fill):
    rng = np.random.default_rng(0)
    for w in rng.normal(size=60) * 10.0 ** rng.integers(-30, 30, 60):
        free, short, long = fill("{{ w }}|{{ field(w, 8) }}|{{ field(w, 16) }}", w=w).split("|")
        assert len(free) <= 20 and (len(short), len(long)) == (8, 16)
        for text, error in ((free, 1e-13), (short, 0.05), (long, 1e-9)):
            assert "." in text and float(text) == pytest.approx(w, rel=error, abs=0)


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [
        ("utf-8", ""),
        ("utf-8", "\ufeff"),
        ("cp1252", ""),
        ("utf-16-le", ""),
        ("utf-16-le", "\ufeff"),
        ("utf-16-be", "\ufeff"),
    ],
)
def test_a_deck_keeps_its_encoding(fill, encoding, mark):
    deck = mark + "** Länge in µm\r\n{{ Länge }}, {{ alloy }}\r\n"
    filled = fill(deck.encode(encoding), alloy="Weißblech", Länge=3)
    assert filled == (mark + "** Länge in µm\r\n3, Weißblech\r\n").encode(encoding)


@pytest.mark.parametrize(
    "other", ["梁の長さ".encode("shift_jis"), "длина".encode("cp1251"), bytes(range(256))]
)
def test_bytes_of_any_other_kind_are_kept(fill, other):
    assert fill(other + b" {{ n }} " + other) == other + b" 4 " + other


@pytest.mark.parametrize(
    ("placeholder", "message"),
    [
        ("{{ aloy }}", "no input 'aloy'. The nearest: 'alloy'"),
        ("{{ w if n > 0 else depth }}", "no input 'depth'"),
        ("{{ inputs['wall'] }}", "no input 'wall'"),
        ("{{ sqr(w) }}", "'sqr'"),
        ("{{ w | sqr }}", "'sqr'"),
        ("{{ w + }}", "unexpected"),
        ("{{ }}", "cannot fill"),
        ("{{ w }\n{{ n }}", "not closed"),
        ("{{ w^2 }}", r"a\*\*b"),
        ("{{ w:8.3f }}", "'%8.3f' % x"),
        ("{{1, 2}}", "cannot fill"),
        ("{{ [w, n] }}", "neither one number nor text"),
        ("{{ '%8.3f' % w*2 }}", "Text cannot be multiplied"),
        ("{{ alloy + 1 }}", "cannot fill"),
        ("{{ w.__class__ }}", "unsafe"),
    ],
)
def test_a_bad_placeholder_is_refused_with_its_line(tmp_path, placeholder, message):
    (tmp_path / "deck").write_text(f"title\n{{{{ w }}}}\n{placeholder}\n")
    with pytest.raises(ValueError, match=f"deck, line 3: .*{message}"):
        Template.read(tmp_path / "deck", DESIGN)


@pytest.mark.parametrize(
    "formula", ["1 / (n - 4)", "sqrt(n - 5)", "(n - 5)**0.5", "field(10**(12 - n), 8)"]
)
def test_arithmetic_that_fails_for_one_design_does_not_refuse_the_others(tmp_path, formula):
    (tmp_path / "deck").write_text(f"{{{{ {formula} }}}}")
    (run := tmp_path / "run").mkdir()
    template = Template.read(tmp_path / "deck", DESIGN)
    with pytest.raises(ValueError, match="deck, line 1"):
        template.write(run, DESIGN)
    template.write(run, {"n": 6})
    assert float((run / "deck").read_text()) > 0


def test_a_case_folder_is_written_whole(tmp_path):
    case, run, mesh = tmp_path / "case", tmp_path / "run", b"\0\1{{ nothing }}\xff{{"
    for folder in (case / "0", case / "empty", tmp_path / "mesh", run):
        folder.mkdir(parents=True)
    (case / "0" / "U").write_text("inlet { value uniform ({{ w }} 0 0); }\n")
    (case / "Allrun").write_text("#!/bin/sh\ncd ${0%/*}; solve -n {{ n }} ${#1}\n")
    (case / "Allrun").chmod(0o555)
    (tmp_path / "mesh" / "points").write_bytes(mesh)
    (case / "polyMesh").symlink_to("../mesh")
    template = Template.read(case, DESIGN)
    assert template.names == {"w", "n"}
    (case / "0" / "U").write_text("edited since")
    for n in (1, 2):
        template.write(run, DESIGN | {"n": n})
    assert (run / "case/0/U").read_text() == "inlet { value uniform (2.5 0 0); }\n"
    assert (run / "case/Allrun").read_text() == "#!/bin/sh\ncd ${0%/*}; solve -n 2 ${#1}\n"
    assert stat.S_IMODE((run / "case/Allrun").stat().st_mode) == 0o555
    assert (run / "case/polyMesh/points").read_bytes() == mesh
    assert (run / "case/empty").is_dir() and not (run / "case/polyMesh").is_symlink()


def test_a_missing_file_or_a_loop_of_links_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no file or folder"):
        Template.read(tmp_path / "deck", DESIGN)
    (tmp_path / "loop").symlink_to(".")
    with pytest.raises(ValueError, match="links to a folder that holds it"):
        Template.read(tmp_path, DESIGN)
