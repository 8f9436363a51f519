# SPDX-License-Identifier: BSD-3-Clause
"""Help, the manual, `make install` and the .deb. Nothing is installed outside the lab."""

import re

import pytest

from lab import BINARY, REPOSITORY, EventLog, new_folder, policy_file
from lab.settings import FULL
from running import ALLOW

PREFIX = "/opt/sallyport"


def make(lab, *arguments):
    lab.host.run("make", "-C", REPOSITORY, f"PROGRAM={BINARY}", *arguments, timeout=120)


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def helps(lab):
    names = re.findall(r"^  ([a-z]+) {2,}", lab.sallyport("--help").stdout, re.M)
    assert {"run", "serve", "replay"} < set(names)
    return {name: lab.sallyport(name, "--help").stdout for name in names}


@pytest.fixture(scope="module")
def installed(lab):
    root = new_folder("root")
    make(lab, "install", f"DESTDIR={root}", f"PREFIX={PREFIX}")
    return root / PREFIX[1:]


def run_main_job(lab, web, canaries, program, *hidden, before="true", after="true"):
    """`before` and `after` are shell commands, in the same mount namespace of its own."""
    work = new_folder("work")
    hide = "".join(f"mount -t tmpfs none '{path}'\n" for path in (REPOSITORY, *hidden))
    done = lab.host.run(
        "unshare", "--mount", "--propagation", "private", "sh", "-ec",
        f'{before}\n{hide}test ! -e "{REPOSITORY}/Makefile"\n"$@"\n{after}',
        "sh", program, "run", "--policy", policy_file(ALLOW), "--events", work / "log", "--",
        "sh", "-c", f"curl -sS https://ok.test/ && curl -sS -o /dev/null {canaries.public.name}",
        cwd=work, timeout=120)
    assert done.stdout == web.PAGE
    assert EventLog(work / "log").find(type="http", verdict="allow", rule="site")
    assert EventLog(work / "log").find(verdict="decoy", reason="no_rule")
    canaries.assert_silent()


def test_every_command_has_an_example_that_uses_only_its_options(helps):
    for name, text in helps.items():
        described, _, examples = text.partition("\nExamples:\n")
        calls = re.findall(rf"sallyport {name}\b(.*?)(?: -- | \| |$)",
                           examples.replace("\\\n", ""), re.M)
        assert calls, name
        for option in re.findall(r" (--[a-z-]+)", " ".join(calls)):
            assert option == "--state" or option in described, name


def test_every_command_gives_the_version(lab, helps):
    version = lab.sallyport("--version").stdout
    assert re.fullmatch(r"sallyport [\d.]+\n", version)
    assert {lab.sallyport(name, "--version").stdout for name in helps} == {version}


def test_each_man_page_renders_all_of_its_help(lab, helps, installed):
    for name, text in {**helps, "": lab.sallyport("--help").stdout}.items():
        page = installed / "share/man/man1" / f"sallyport{name and '-'}{name}.1"
        done = lab.host.run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", page)
        assert done.stderr == ""
        lost = set(text.split()) - set(done.stdout.split())
        assert lost <= {"Usage:", "Options:", "Examples:", "Example:", "Commands:", "Remote:"}, name


@pytest.mark.parametrize("typed, offered", [
    ("re", ["release", "replay", "report"]), ("help att", ["attach"]), ("policy s", ["set"]),
    ("run --pol", ["--policy"]), ("events --fol", ["--follow"]), ("serve --pol", []),
    ("run -- curl --pol", []), ("check po", [])])
def test_completion(lab, installed, typed, offered):
    done = lab.host.run("bash", "-c", f"""
        . {installed}/share/bash-completion/completions/sallyport
        COMP_WORDS=(sallyport {typed}) COMP_CWORD={len(typed.split())}
        _sallyport && echo "${{COMPREPLY[@]}}" """)
    assert done.stdout.split() == offered


def test_the_installed_tree_runs_the_main_job(lab, web, canaries, installed):
    run_main_job(lab, web, canaries, installed / "bin/sallyport")
    assert f"={PREFIX}/bin/sallyport serve --config {PREFIX}/etc/sallyport/sallyport.conf" in (
        installed / "lib/systemd/system/sallyport.service").read_text()


def test_only_a_changed_configuration_outlives_install_and_uninstall(lab, folder):
    settings = folder / "etc/sallyport/sallyport.conf"
    settings.parent.mkdir(parents=True)
    settings.write_text("# mine\n")
    make(lab, "install", f"DESTDIR={folder}")
    assert "usr/local/bin/sallyport" in files(folder)
    make(lab, "uninstall", f"DESTDIR={folder}")
    assert files(folder) == {"etc/sallyport/sallyport.conf"} and settings.read_text() == "# mine\n"

    settings.write_text((REPOSITORY / "conf/sallyport.conf").read_text())
    make(lab, "uninstall", f"DESTDIR={folder}")
    assert not files(folder)


def test_the_deb_installs_runs_the_main_job_and_is_purged(lab, web, canaries, folder):
    make(lab, "deb", f"DEB_FOLDER={folder}")
    [deb] = folder.glob("sallyport_*.deb")
    root = folder / "root"
    lab.host.run("dpkg-deb", "--raw-extract", deb, root)
    # dpkg writes only below these three. The overlays would hide the lab's own resolver files.
    run_main_job(lab, web, canaries, "/usr/bin/sallyport", before=f"""
        cd {folder}; cp /etc/resolv.conf /etc/hosts .
        for top in usr etc var; do
            mkdir $top $top.work
            mount -t overlay -o lowerdir=/$top,upperdir=$top,workdir=$top.work overlay /$top
        done
        cp --remove-destination resolv.conf hosts /etc; cd - >/dev/null
        dpkg --no-triggers -i {deb} >&2
        dpkg-query -Wf '${{Status}}' sallyport >{folder}/status""", after="""
        dpkg --no-triggers --purge sallyport >&2
        test ! -e /usr/bin/sallyport; test ! -e /usr/libexec/sallyport; test ! -e /etc/sallyport""")
    assert (folder / "status").read_text() == "install ok installed"
    assert "Package: sallyport\n" not in (folder / "var/lib/dpkg/status").read_text()

    control = (root / "DEBIAN/control").read_text()
    for library in ("eal", "vhost", "mempool-ring"):
        least = re.search(rf"^Depends:.* librte-{library}\d+ \(>= ([\d.]+)", control, re.M)[1]
        assert [int(part) for part in least.split(".")] >= [22, 11, 11]
    for library in ("libssl", "libndpi", "libssh"):
        assert re.search(rf"^Depends:.* {library}", control, re.M)
    assert f"Version: {lab.sallyport('--version').stdout.split()[1]}\n" in control
    assert {"etc/sallyport/sallyport.conf", "usr/lib/systemd/system/sallyport.service",
            "usr/share/man/man1/sallyport-run.1.gz"} < files(root)
    assert not re.search("start|enable", (root / "DEBIAN/postinst").read_text())


if FULL:
    def test_a_clone_installs_and_runs_the_main_job(lab, web, canaries, folder):
        clone, prefix = folder / "clone", folder / "prefix"
        lab.host.run("git", "clone", "-q", REPOSITORY.as_uri(), clone)
        lab.host.run("make", "-C", clone, "install", f"PREFIX={prefix}", timeout=1200)
        run_main_job(lab, web, canaries, prefix / "bin/sallyport", clone)
