"""The Debian package, installed by dpkg in a root folder of its own."""

import shutil
import unittest

from installed import DEPS, VERSION, InstalledCase
from support import BUILD, main

PACKAGE = BUILD / f"gpumem_{VERSION}_amd64.deb"


@unittest.skipIf(
    list(DEPS.glob("usr/lib/*/libcjson.so.1")), "needs root to install its libraries, which are only unpacked"
)
class Deb(InstalledCase):
    def test_it_installs_and_runs(self):
        # With the system's list of packages, so that dpkg checks the dependencies.
        database = self.folder / "root/var/lib/dpkg"
        shutil.copytree("/var/lib/dpkg/info", database / "info", ignore=lambda _, names: set(names) - {"format"})
        shutil.copy("/var/lib/dpkg/status", database)
        self.env["PATH"] += ":/usr/sbin:/sbin"
        self.run_program("dpkg", "--root=root", "--log=log", "--force-not-root", "--no-triggers", "-i", PACKAGE)
        self.assert_works(self.folder / "root/usr")

    def test_it_depends_on_each_library_that_it_links(self):
        depends = self.run_program("dpkg-deb", "--field", PACKAGE, "Depends").stdout
        headers = self.run_program("objdump", "-p", BUILD / "gpumem").stdout
        for library in (line.split()[1] for line in headers.splitlines() if "NEEDED" in line):
            owners = self.run_program("dpkg-query", "--search", f"*/x86_64-linux-gnu/{library}").stdout
            self.assertIn(owners.partition(":")[0].removesuffix("t64"), depends)


if __name__ == "__main__":
    main()
