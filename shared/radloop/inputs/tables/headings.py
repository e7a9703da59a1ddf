"""The headings that other tools and public data sets use."""

import re

from radloop.schemas.imports import Role

# Without case, spaces or punctuation. In each list the earlier ones are preferred.
_SPELLINGS = {
    Role.FILE: "path filepath imagepath imgpath file filename imagefile imagename imageindex sopinstanceuid "
    "imageid image img imgname dicomid dicompath pathtoimage imageurl uid volumename seriesinstanceuid "
    "seriesuid series volume scan folder",
    Role.STUDY: "studyinstanceuid studyuid studyid study accessionnumber accession accessionno examid",
    Role.PATIENT: "patientid patient subjectid subject mrn patid pid patientnumber patientno",
    Role.ISSUER: "issuerofpatientid issuer",
    Role.READER: "reader readerid radid radiologist radiologistid annotator annotatorid rater raterid",
    Role.FINDINGS: "findings findinglabels findinglabel finding labels label classname labelname class classes "
    "choice choices diagnosis category categoryname pathology disease tags",
    Role.ANSWER: "answer target value present",
    Role.NO_FINDING: "nofinding nofindings normal",
    Role.SPLIT: "split datasplit subset partition",
    Role.COHORT: "cohort",
    Role.VIEW: "view viewposition projection appa viewpositiondicom frontallateral",
    Role.HINT: "hint",
    Role.SYNTHETIC: "synthetic",
    Role.X: "x xmin x1 xtl left bboxx",
    Role.Y: "y ymin y1 ytl top bboxy",
    Role.X_MAX: "xmax x2 xbr",
    Role.Y_MAX: "ymax y2 ybr",
    Role.X_CENTRE: "xcenter xcentre cx centerx",
    Role.Y_CENTRE: "ycenter ycentre cy centery",
    Role.WIDTH: "width w bboxwidth bboxw",
    Role.HEIGHT: "height h bboxheight bboxh",
    Role.BOX: "bbox box",
    Role.ROTATION: "rotation",
    Role.IMAGE_WIDTH: "imagewidth imgwidth originalwidth",
    Role.IMAGE_HEIGHT: "imageheight imgheight originalheight",
}
HEADINGS = {role: words.split() for role, words in _SPELLINGS.items()}
KEY_ROLES = (Role.FILE, Role.STUDY, Role.PATIENT)
_KNOWN = {word for words in HEADINGS.values() for word in words}


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def is_known(heading: str) -> bool:
    return plain(heading) in _KNOWN


def names_images(heading: str) -> bool:
    return any(plain(heading) in HEADINGS[role] for role in KEY_ROLES)
