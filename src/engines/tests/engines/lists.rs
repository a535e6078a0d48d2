//! Lists, wherever an engine keeps or publishes them.

use crate::rig::Rig;

const COLUMNS: &str = "time i64, sym symbol, side enum(buy,sell), note text(4), x i64";
const ROWS: &str = "1,A,buy,hi,5 2,B,,,6 3,,sell,yo, 21,A,buy,hi,8";

fn run(settings: &str) -> String {
    Rig::single(COLUMNS, settings).push("t", ROWS).flush().take("out")
}

#[test]
fn a_list_of_names_is_published_as_text_and_can_be_indexed() {
    let select = "select = ['list(sym)', 'list(side)', 'list(note)', \"list(sym)[1] = 'B' AS b\"]";
    assert_eq!(
        run(&format!("kind = 'time_series'\nwindow = 10\n{select}")),
        "10,[A;B;],[buy;;sell],[hi;;yo],true 30,[A],[buy],[hi],"
    );
}

#[test]
fn a_window_join_lists_the_right_rows_labels() {
    let settings = "kind = 'window_join'\nwindow = [-2, 0]\nselect = ['right.side', 'right.x']";
    let mut rig = Rig::joining("time i64", COLUMNS, settings);
    assert_eq!(rig.push("l", "3 9").push("r", ROWS).take("out"), "3,[buy;;sell],[5;6;] 9,[],[]");
}

#[test]
fn lists_slide_and_fill() {
    let select = "select = ['list(x) AS a', 'list(sym) AS b', 'list(time) AS c']";
    assert_eq!(
        run(&format!(
            "kind = 'time_series'\nwindow = 10\nstep = 5\nfill = ['ffill', 'ffill', 'null']\n{select}"
        )),
        "5,[5;6;],[A;B;],[1;2;3] 10,[5;6;],[A;B;],[1;2;3] 15,[5;6;],[A;B;],[] 20,[5;6;],[A;B;],[] 25,[8],[A],[21] 30,[8],[A],[21]"
    );
}

#[test]
fn a_list_that_is_too_long_or_too_short_is_null() {
    let select = "select = ['tmlist(time, sym, 9, 2)', 'tmlist(time, x, 9, 2)', 'mlist(x, 3, min_periods => 2) AS l', 'l IS NULL']";
    let mut rig = Rig::single(COLUMNS, &format!("kind = 'reactive'\n{select}"));
    assert_eq!(
        rig.push("t", ROWS).take("out"),
        "1,[A],[5],,true 2,[A;B],[5;6],[5;6],false 3,,,[5;6;],false 21,[A],[8],[6;;8],false"
    );
    assert_eq!(rig.rejected(), ",,limit");
}

#[test]
fn a_cross_sections_list_follows_its_keys() {
    let settings = "kind = 'cross_section'\nby = 'sym'\ntrigger = 'per_row'\nkey_filter = 'x > 0'\nselect = 'list(x)'";
    let mut rig = Rig::single("sym symbol, x i64", settings);
    assert_eq!(
        rig.push("t", "A,1 B,2 C,3 A,0 B,4 B,0").take("out"),
        "[1] [1;2] [1;2;3] [3;2] [3;4] [3]"
    );
}

#[test]
fn a_join_keeps_an_inputs_list() {
    let toml = "[[engine]]\nname = 'lists'\nkind = 'reactive'\ninput = 'r'\nby = 'sym'\nselect = 'mlist(x, 2) AS l'
        [[engine]]\nname = 'out'\nkind = 'lookup_join'\nleft = 'l'\nright = 'lists'\nby = 'sym'\nselect = ['l', 'l[1]']";
    let mut rig = Rig::new(&[("l", "sym symbol"), ("r", "sym symbol, x i64")], toml);
    assert_eq!(rig.push("r", "A,1 A,2").push("l", "A B").take("out"), "A,[1;2],2 B,,");
}
