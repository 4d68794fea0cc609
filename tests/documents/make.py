#!/usr/bin/python3
"""Makes tests/fixtures/documents again, with real producers. The tests do not run it.

It needs Debian's libreoffice-writer, -calc and -impress, qpdf, fonts-wqy-microhei, and python3-uno,
-reportlab, -openpyxl and -pil.
"""

import contextlib
import datetime
import io
import subprocess
import tempfile
import time
import zipfile
import zlib
from pathlib import Path

import openpyxl
import uno
from com.sun.star.beans import NamedValue, PropertyValue
from com.sun.star.connection import NoConnectException
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

SOURCES = Path(__file__).resolve().parent / "sources"
OUT = SOURCES.parents[1] / "fixtures/documents"
FILTERS = {
    "docx": "MS Word 2007 XML",
    "odt": "writer8",
    "pdf": "writer_pdf_Export",
    "xlsx": "Calc MS Excel 2007 XML",
    "xls": "MS Excel 97",
    "ods": "calc8",
    "pptx": "Impress MS PowerPoint 2007 XML",
    "odp": "impress8",
}


@contextlib.contextmanager
def libreoffice():
    with tempfile.TemporaryDirectory() as profile:
        address = f"pipe,name={Path(profile).name};urp;"
        options = [f"-env:UserInstallation=file://{profile}", f"--accept={address}"]
        with subprocess.Popen(["soffice", "--headless", *options]):
            services = uno.getComponentContext().ServiceManager
            resolver = services.createInstance("com.sun.star.bridge.UnoUrlResolver")
            while True:
                with contextlib.suppress(NoConnectException):
                    services = resolver.resolve(f"uno:{address}StarOffice.ServiceManager")
                    break
                time.sleep(0.5)
            desktop = services.createInstance("com.sun.star.frame.Desktop")
            try:
                yield desktop
            finally:
                desktop.terminate()


def save(document, *names, **options):
    for name in names:
        settings = {"FilterName": FILTERS[name.split(".")[1]]} | options
        values = tuple(PropertyValue(Name=key, Value=value) for key, value in settings.items())
        document.storeToURL((OUT / name).as_uri(), values)


def office_files():
    with libreoffice() as desktop:
        report, columns, accounts, talk = (
            desktop.loadComponentFromURL((SOURCES / name).as_uri(), "_blank", 0, [])
            for name in ["report.fodt", "columns.fodt", "accounts.fods", "talk.fodp"]
        )
        save(report, "report.docx", "report.odt", "report.pdf")
        save(report, "locked.odt", Password="secret")
        secret = (NamedValue("OOXPassword", "secret"), NamedValue("CryptoType", "Standard"))
        key = uno.Any("[]com.sun.star.beans.NamedValue", secret)
        save(report, "locked.docx", EncryptionData=key)
        accounts.calculateAll()
        save(accounts, "accounts.xlsx", "accounts.xls", "accounts.ods")
        save(accounts, "locked.xls", Password="secret")
        save(columns, "columns.pdf")
        save(talk, "talk.pptx", "talk.odp")
        # The last cell that XLS has, and then the last that the others have.
        sheet = accounts.Sheets.getByIndex(1)
        sheet.getCellByPosition(255, 65535).String = "far"
        save(accounts, "far.xls")
        sheet.getCellByPosition(255, 65535).String = ""
        sheet.getCellByPosition(16383, 1048575).String = "far"
        save(accounts, "far.xlsx", "far.ods")


def uncalculated_workbook():
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    book.active.append([datetime.date(2024, 2, 29), datetime.time(9, 5), -1234.5, "=C1*2"])
    book.active["C1"].number_format = '"$"#,##0.00'
    book.save(OUT / "from-1904.xlsx")


def layouts():
    pdf = Canvas(str(OUT / "layouts.pdf"), invariant=True)
    # Two columns, drawn across and from the bottom up.
    for line in reversed(range(1, 9)):
        for x, side in [(310, "Right"), (72, "Left")]:
            pdf.drawString(x, 720 - 14 * line, f"{side} column has its line {line} here")
    pdf.drawString(150, 560, "A closing line that runs under both of the columns")
    pdf.drawString(180, 760, "A title that runs over both of the columns")
    pdf.showPage()
    # A table, drawn column by column.
    columns = [["Item", "Long spade", "Ball of twine"], ["Count", "2", "10"], ["Price", "31", "4"]]
    for x, cells in zip([72, 310, 450], columns, strict=True):
        for row, cell in enumerate(cells):
            pdf.drawString(x, 700 - 14 * row, cell)
    pdf.drawString(72, 600, "This sentence has a hyphen-")
    pdf.drawString(72, 586, "ated word in it.")
    pdf.linkURL("https://example.com/spade", (72, 680, 140, 696))
    pdf.textAnnotation("Too dear.", Rect=(450, 680, 470, 696))
    pdf.showPage()
    pdf.drawImage(ImageReader(Image.new("RGB", (8, 8), "red")), 0, 0, 595, 842)
    pdf.showPage()
    pdf.setPageRotation(90)
    pdf.rotate(90)
    pdf.drawString(72, -100, "The first line of a turned page")
    pdf.drawString(72, -114, "and its second")
    pdf.save()
    for name, password in [("locked.pdf", "secret"), ("no-copying.pdf", "")]:
        encrypt = ["--encrypt", password, "owner", "256", "--extract=n", "--"]
        subprocess.run(["qpdf", *encrypt, OUT / "layouts.pdf", OUT / name], check=True)


def images():
    # Stored on its side: upright, the red half is at the top.
    photo = Image.new("RGB", (2400, 160), "blue")
    photo.paste("red", (0, 0, 1200, 160))
    exif = Image.Exif()
    exif[0x0112] = 6
    photo.save(OUT / "sideways.jpg", exif=exif, quality=50)
    photo.save(OUT / "sideways.png", exif=exif)
    for kind in ["png", "gif", "webp"]:
        photo.save(OUT / f"wide.{kind}")


def bombs():
    with zipfile.ZipFile(OUT / "report.docx") as report:
        with zipfile.ZipFile(OUT / "bomb.docx", "w", zipfile.ZIP_DEFLATED) as bomb:
            bomb.writestr("_rels/.rels", report.read("_rels/.rels"))
            bomb.writestr("word/document.xml", b" " * (40 << 20))
    # Its header claims 60,000 pixels each way.
    Image.new("L", (1, 1)).save(png := io.BytesIO(), "png")
    data = bytearray(png.getvalue())
    data[16:24] = (60_000).to_bytes(4) * 2
    data[29:33] = zlib.crc32(data[12:29]).to_bytes(4)
    (OUT / "bomb.png").write_bytes(data)


if __name__ == "__main__":
    for make in [office_files, uncalculated_workbook, layouts, images, bombs]:
        make()
