"""The detectors that take a few lines each."""

import re

from braidwork.workspaces.detectors.project import Project, Proposal

GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")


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
    testing = r"(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\s*\))"
    if not re.search(testing, project.text("CMakeLists.txt")):
        return None
    build = "build/ctest" if _any_file(project, "^build/") else "build"
    test = f"ctest --test-dir {build} --output-on-failure --no-tests=error"
    return Proposal(
        f"cmake -S . -B {build} && cmake --build {build} && {test}", f"mkdir -p {build}"
    )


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
        runner = "rails test" if project.has("bin/rails") else "rake test"
    else:
        return None
    # The sandbox does not let gems be installed outside the worktree.
    setup = "bundle config set --local path vendor/bundle && bundle install"
    return Proposal(f"bundle exec {runner}", setup)


def make(project: Project) -> Proposal | None:
    for target in ("test", "check"):
        if re.search(rf"^{target}\s*:(?!=)", project.text("Makefile"), re.MULTILINE):
            return Proposal(f"make {target}")
    return None


def _is_minitest(project: Project) -> bool:
    return "minitest" in project.text("Gemfile") and "rspec" not in project.text("Gemfile")


def _any_file(project: Project, pattern: str) -> bool:
    return any(map(re.compile(pattern).search, project.files))
