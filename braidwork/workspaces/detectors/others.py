"""The detectors that take a few lines each."""

import re
from pathlib import PurePosixPath

from braidwork.workspaces.detectors.project import Project, Proposal

GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
CMAKE_TESTS = ("test/CMakeLists.txt", "tests/CMakeLists.txt")
CMAKE_TESTING = re.compile(r"(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\s*\))")
CMAKE_TEST_OPTION = re.compile(
    r'(?im)^\s*option\s*\(\s*((?:\w+_)?(?:UNIT)?TEST(?:S|ING)?)\s+"[^"]*"\s*([^\s)]*)'
)


def cargo(project: Project) -> Proposal | None:
    if not project.has("Cargo.toml"):
        return None
    manifest = project.table("Cargo.toml")
    # With a package at its root, a workspace would test only that package.
    whole = manifest.keys() >= {"package", "workspace"}
    # Setup's output stays in a worker's slot, so creating `target` keeps builds incremental. Setup
    # does not build: if the base does not compile, the check should report that.
    setup = "cargo fetch && mkdir -p target"
    return Proposal("cargo test --workspace" if whole else "cargo test", setup)


def go(project: Project) -> Proposal | None:
    is_tested = project.is_root or _any_file(project, r"_test\.go$")
    return Proposal("go test ./...") if project.has("go.mod") and is_tested else None


def cmake(project: Project) -> Proposal | None:
    lists = ("CMakeLists.txt", *CMAKE_TESTS)
    testing = next((name for name in lists if CMAKE_TESTING.search(project.text(name))), None)
    if not (testing and project.has("CMakeLists.txt")):
        return None
    build = "build/ctest" if _any_file(project, "^build/") else "build"
    configure = f"cmake -S . -B {build}"
    # Longer names, such as X_BUILD_FUZZ_TESTS beside X_BUILD_TESTS, are for special tests.
    options = CMAKE_TEST_OPTION.findall(project.text("CMakeLists.txt"))
    option, default = min(options, key=lambda one: len(one[0]), default=("", "ON"))
    if default.upper() != "ON":
        configure += f" -D{option}=ON"
    # ctest finds tests only from the folder that enables them.
    folder = PurePosixPath(build, testing).parent
    test = f"ctest --test-dir {folder} --output-on-failure --no-tests=error"
    return Proposal(f"{configure} && cmake --build {build} && {test}", f"mkdir -p {build}")


def jvm(project: Project) -> Proposal | None:
    if not _any_file(project, r"(^|/)(src/\w*[tT]est|tests?)/.*\.(java|kt|groovy|scala)$"):
        return None
    if project.has("pom.xml"):
        return Proposal(f"{'./mvnw' if project.has('mvnw') else 'mvn'} -B test")
    if project.has(*GRADLE):  # a daemon would be ended with the command anyway
        return Proposal(f"{'./gradlew' if project.has('gradlew') else 'gradle'} --no-daemon test")
    return None


def bundler(project: Project) -> Proposal | None:
    if not project.has("Gemfile"):
        return None
    if _any_file(project, r"^spec/.*_spec\.rb$") and not _is_minitest(project):
        runner = "rspec"
    elif project.has("Rakefile") and _any_file(project, r"^(test|spec)/.*\.rb$"):
        runner = "rails test" if project.has("bin/rails") else _rake(project)
    else:
        return None
    # The sandbox does not let gems be installed outside the worktree.
    install = "bundle config set --local path vendor/bundle && bundle install"
    return Proposal(f"bundle exec {runner}", f"(bundle check || ({install}))")


def make(project: Project) -> Proposal | None:
    for target in ("test", "check", "tests"):
        if re.search(
            rf"^([\w-]+ +)*{target}( +[\w-]+)* *:(?!:?=)", project.text("Makefile"), re.MULTILINE
        ):
            return Proposal(f"make {target}")
    return None


def _rake(project: Project) -> str:
    named = re.findall(r"TestTask\.(?:new|create)[( ]*(?:[:'\"](\w+))?", project.text("Rakefile"))
    return f"rake {named[0]}" if len(named) == 1 and named[0] else "rake test"


def _is_minitest(project: Project) -> bool:
    return "minitest" in project.text("Gemfile") and "rspec" not in project.text("Gemfile")


def _any_file(project: Project, pattern: str) -> bool:
    return any(map(re.compile(pattern).search, project.files))
