from reid.data.tables import escape_formula, unescape_formula


def test_unescape_formula_inverts_escape_formula(rng):
    for _ in range(2000):
        text = "".join(rng.choice(list("'\"=-@1.;,\t a"), rng.integers(7)))
        assert unescape_formula(escape_formula(text)) == text
    assert [escape_formula(text) for text in ("-1", "-1_c1.jpg", "a=b", "a\t+b")] == [
        "-1",
        "'-1_c1.jpg",
        "a=b",
        "a\t'+b",
    ]
