"""A package index for uv, as a WSGI app. It has one package, `tiny`, in versions 1.0 and 2.0."""

import io
import zipfile

from werkzeug import Request, Response

USES_TINY = "import tiny\ndef run(params): return tiny.VERSION"


def wheel(version, files=None):
    about, packed = f"tiny-{version}.dist-info", io.BytesIO()
    usual = {
        "tiny.py": f"VERSION = {version!r}\n",
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"{about}/RECORD": "",
    }
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in (usual | (files or {})).items():
            archive.writestr(name, text)
    return packed.getvalue()


class PackageIndex:
    def __init__(self):
        self.status = self.file_status = 200
        self.files = {f"tiny-{v}-py3-none-any.whl": wheel(v) for v in ("1.0", "2.0")}

    @Request.application
    def __call__(self, request):
        name = request.path.strip("/").rpartition("/")[2]
        if name in self.files:
            return Response(self.files[name], self.file_status)
        links = "".join(f'<a href="{each}">{each}</a>' for each in self.files)
        return Response(links, self.status if name == "tiny" else 404, mimetype="text/html")
