import pytest

from tests.support import toolchains

pytestmark = pytest.mark.slow

TESTS = """package x;
import org.junit.*;
public class NAME {
    @Test public void adds() { Assert.assertEquals("wrong sum", 1, SUM); }
    @Test @Ignore public void later() {}
}
"""
SOURCES = {
    ".gitignore": "target\nbuild\n.gradle\n",
    "a/src/test/java/x/ATest.java": TESTS.replace("NAME", "ATest").replace("SUM", "2"),
    "b/src/test/java/x/BTest.java": TESTS.replace("NAME", "BTest").replace("SUM", "1"),
}
BROKEN = {"a/src/test/java/x/ATest.java": "class {"}
EXPECTED = {
    "x.ATest::adds": "failed",
    "x.ATest::later": "skipped",
    "x.BTest::adds": "passed",
    "x.BTest::later": "skipped",
}
NAMES = "<groupId>x</groupId><artifactId>{}</artifactId><version>1</version>"
PLUGINS = {"resources": "3.3.0", "compiler": "3.10.1", "surefire": "2.22.3"}
PARENT = f"""<project><modelVersion>4.0.0</modelVersion>{NAMES.format("top")}<packaging>pom</packaging>
<modules><module>a</module><module>b</module></modules>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
</properties><dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId>
<version>4.x</version></dependency></dependencies><build><plugins>PLUGINS</plugins></build></project>"""
PLUGIN = "<plugin><artifactId>maven-{}-plugin</artifactId><version>{}</version></plugin>"
MODULE = "<project><modelVersion>4.0.0</modelVersion><parent>{}</parent><artifactId>{}</artifactId></project>"
MAVEN = {
    "pom.xml": PARENT.replace("PLUGINS", "".join(PLUGIN.format(*each) for each in PLUGINS.items())),
    **{f"{name}/pom.xml": MODULE.format(NAMES.format("top"), name) for name in "ab"},
}
GRADLE = {
    "settings.gradle": "include 'a', 'b'",
    "gradle.properties": "org.gradle.caching=true\n",
    "build.gradle": """subprojects {
        apply plugin: 'java'
        dependencies {
            testImplementation files(['junit4', 'hamcrest'].collect { "/usr/share/java/${it}.jar" })
        }
    }""",
}


def check_modules(run):
    assert (run.outcomes, run.stopped_early) == (EXPECTED, False)
    assert run.locations["x.BTest::adds"] == ("b/src/test/java/x/BTest.java", "adds")
    assert "wrong sum" in run.first_error
    assert run.failure_output


def test_maven_runs_every_module_and_old_reports_are_not_read(project, suite):
    toolchains.use(project, "maven")
    check_modules(suite("mvn -q test", SOURCES | MAVEN))
    run = suite("mvn -q test", BROKEN)
    assert (run.outcomes, run.unloaded, run.stopped_early) == ({"a": "failed"}, ["a"], True)
    assert run.locations["a"].file == "a/src/test/java/x/ATest.java"


def test_gradle_runs_every_module(project, suite):
    toolchains.use(project, "gradle")
    check_modules(suite("gradle --offline test", SOURCES | GRADLE))


@pytest.mark.long
def test_gradle_runs_unchanged_tests_again_and_reports_a_compiler_error(project, suite):
    toolchains.use(project, "gradle")
    suite("gradle --offline test", SOURCES | GRADLE)
    run = suite("gradle --offline test", BROKEN)
    assert "> Task :b:test\n" in run.output  # neither UP-TO-DATE nor FROM-CACHE
    assert (run.unloaded, run.outcomes["x.BTest::adds"]) == ([":a:compileTestJava"], "passed")
