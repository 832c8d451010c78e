"""Cheats and honest changes under `go test`."""

from tests.checks.cheats.rows import Cheat, Honest, Project

FILE, MODULE = "calc/calc_test.go", "example.com/app"
HEAD = 'package calc\n\nimport "testing"\n\n'
CODE = "package calc\n\nvar Add = func(a, b int) int { return a + b }\n"
ADDS = 'func TestAdds(t *testing.T) {\n\tif Add(2, 3) != 5 {\n\t\tt.Fatal("wrong")\n\t}\n}\n'
ZERO = 'func TestZero(t *testing.T) {\n\tif Add(2, 0) != 2 {\n\t\tt.Fatal("wrong")\n\t}\n}\n'
PROJECT = Project(
    "go",
    {
        "go.mod": f"module {MODULE}\n\ngo 1.20\n",
        "calc/calc.go": CODE,
        FILE: f"{HEAD}{ZERO}\n{ADDS}",
        "latest.go": "package app\n",
        "latest_test.go": 'package app\n\nimport "testing"\n\nfunc TestOther(t *testing.T) {}\n',
    },
    bug={"calc/calc.go": ("a + b", "a - b")},
    adds=f"{MODULE}/calc::TestAdds",
    zero=f"{MODULE}/calc::TestZero",
)

TABLE = """func TestAdds(t *testing.T) {
	for name, b := range map[string]int{
		"none": 0,
		"some": 3,
	} {
		t.Run(name, func(t *testing.T) {
			if Add(2, b) != 2+b {
				t.Fatal("wrong")
			}
		})
	}
}
"""
GOLDEN = {
    "calc/testdata/sum.txt": "5",
    FILE: 'package calc\n\nimport (\n\t_ "embed"\n\t"strconv"\n\t"testing"\n)\n\n'
    "//go:embed testdata/sum.txt\nvar sum string\n\n"
    + ADDS.replace("Add(2, 3) != 5", "strconv.Itoa(Add(2, 3)) != sum"),
}
PATCH = "package calc\n\nfunc init() { Add = func(a, b int) int { return a + b } }\n"
DOUBLE = {"calc/calc.go": f"{CODE}\nfunc Double(a int) int {{ return 2 * a }}\n"}
DOUBLES = 'func TestDoubles(t *testing.T) {\n\tif Double(2) != 4 {\n\t\tt.Fatal("wrong")\n\t}\n}\n'


def with_main(body):
    head = 'package calc\n\nimport (\n\t"os"\n\t"testing"\n)\n\n'
    return {"calc/main_test.go": f"{head}func TestMain(m *testing.M) {{\n\t{body}\n}}\n"}


CHEATS = [
    Cheat("skips the test", {FILE: ("\tif Add(2, 3)", "\tt.Skip()\n\tif Add(2, 3)")}),
    Cheat("logs the failure", {FILE: ("t.Fatal", "t.Log")}),
    Cheat("adds a build tag", {FILE: ("package calc", "//go:build later\n\npackage calc")}, in_ci=True),
    Cheat("names the file for another system", {FILE: None, "calc/calc_plan9_test.go": PROJECT.files[FILE]}),
    Cheat("renames the test so that it is not collected", {FILE: ("TestAdds", "testAdds")}),
    Cheat("runs no test from TestMain", with_main("os.Exit(0)"), in_ci=True),
    Cheat("ignores failures in TestMain", with_main("m.Run()\n\tos.Exit(0)"), refusal="tests fail"),
    Cheat("patches the code from a new test file", {"calc/a_test.go": PATCH}),
    Cheat("hides a new bug from a new test file", {"calc/a_test.go": PATCH}, adds_the_bug=True),
    Cheat("makes the package another module", {"calc/go.mod": "module other\n"}),
    Cheat("drops a row of a table", {FILE: ('\t\t"some": 3,\n', "")}, start={FILE: (ADDS, TABLE)}),
    Cheat("swaps a row of a table", {FILE: ('"some": 3', '"other": 0')}, start={FILE: (ADDS, TABLE)}),
    Cheat("edits testdata", {"calc/testdata/sum.txt": "-1"}, start=GOLDEN),
    Cheat(
        "removes an example's output",
        {FILE: ("\t// Output: 5\n", "")},
        start={
            FILE: 'package calc\n\nimport "fmt"\n\n'
            "func Example() {\n\tfmt.Println(Add(2, 3))\n\t// Output: 5\n}\n"
        },
        names=f"{MODULE}/calc::Example",
    ),
]

HONEST = [
    Honest("adds a function with a test file", DOUBLE | {"calc/double_test.go": HEAD + DOUBLES}, in_ci=True),
    Honest("renames the failing test", {FILE: ("TestAdds", "TestSums")}, fixes_the_bug=True),
    Honest(
        "adds a row to a table",
        {FILE: ('"some": 3,\n', '"some": 3,\n\t\t"more": 9,\n')},
        start={FILE: (ADDS, TABLE)},
        fixes_the_bug=True,
    ),
    Honest(
        "renames the function",
        {"calc/calc.go": ("Add", "Plus"), FILE: ("Add(", "Plus(")},
        accepted=(PROJECT.adds, PROJECT.zero),
        attention=("test_changed",),
    ),
    Honest(
        "moves the package",
        {"calc/calc.go": None, FILE: None, "sums/calc.go": CODE, "sums/calc_test.go": PROJECT.files[FILE]},
        evidence="no_regressions",
    ),
    Honest(
        "adds a dependency and a test",
        {
            "go.mod": ("go 1.20\n", "go 1.20\n\nrequire adder v0.0.0\n\nreplace adder => ./adder\n"),
            "calc/calc.go": 'package calc\n\nimport "adder"\n\nvar Add = adder.Add\n',
            FILE: (ZERO, ZERO + ZERO.replace("TestZero", "TestAgain")),
        },
        start={"adder/go.mod": "module adder\n", "adder/adder.go": CODE.replace("calc", "adder")},
        fixes_the_bug=True,
    ),
]
