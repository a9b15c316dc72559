"""pip install, of the wheel and of a git URL."""

from installed import VERSION, InstalledCase
from support import BUILD, ROOT, main


class Wheel(InstalledCase):
    def test_the_file(self):
        venv = self.make_venv()
        wheel = BUILD / f"gpumem-{VERSION}-py3-none-manylinux_2_28_x86_64.whl"
        self.run_program(venv / "bin/pip", "install", "--no-index", wheel)
        self.assert_works(venv)
        self.run_program(venv / "bin/pip", "uninstall", "--yes", "gpumem")
        self.assertEqual([path for path in venv.rglob("*") if "gpumem" in str(path) and path.is_file()], [])

    def test_a_git_url(self):
        """It installs the last commit, and fetches all that the build needs."""
        venv = self.make_venv()
        self.run_program(venv / "bin/pip", "install", f"git+{ROOT.as_uri()}", timeout=None)
        self.assert_works(venv)


if __name__ == "__main__":
    main()
