from skillramp.cli.output import print_table


def test_a_table_aligns_wide_text_and_keeps_each_row_on_one_line(capsys):
    print_table(("skill", "note"), [("查询订单", None), ("a", "two\nlines \x1b[2J")])
    assert capsys.readouterr().out.splitlines() == [
        "skill     note",
        "查询订单  -",
        "a         two lines \\x1b[2J",
    ]
