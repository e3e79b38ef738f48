"""What the operator calls each class. It comes from the server, so it holds whichever version a cabinet runs."""

import unicodedata
from collections import Counter
from collections.abc import Mapping

from pydantic import BaseModel

from vendsight.protos.v1.basket_pb2 import Line
from vendsight.protos.v1.device_pb2 import SyncResponse


class Entry(BaseModel):
    name: str
    id: int = 0
    sku: str = ""
    retired: bool = False
    sells_through: bool = False


class Catalogue(BaseModel):
    by_class: dict[str, Entry] = {}
    assortment: list[str] = []  # empty for all
    is_lost: bool = False  # then nothing is known to be for sale, until the server is reached

    @classmethod
    def from_wire(cls, state: SyncResponse) -> "Catalogue":
        entries = {p.class_name: Entry.model_validate(p, from_attributes=True) for p in state.products}
        return cls(by_class=entries, assortment=list(state.assortment))

    def __getitem__(self, class_name: str) -> Entry:
        return self.by_class.get(class_name) or Entry(name=class_name)

    def by_class_name(self, counts: Mapping[str, int]) -> Counter[str]:
        """Counts that were given by SKU, name or class name. What is none of those is kept as it was written."""
        entries = self.by_class.items()
        classes = {entry.name: key for key, entry in entries} | {entry.sku: key for key, entry in entries if entry.sku}
        result = Counter[str]()
        for text, count in counts.items():
            text = unicodedata.normalize("NFC", text).strip()
            result[classes.get(text, text)] += count
        return result

    def stocks(self, class_name: str) -> bool:
        """Whether it may be put in."""
        return self.sells(class_name) and not self[class_name].retired

    def sells(self, class_name: str) -> bool:
        entry, is_listed = self[class_name], not self.assortment or class_name in self.assortment
        return is_listed and (entry.sells_through or not entry.retired) and not self.is_lost

    def line(self, class_name: str, **counts: int) -> Line:
        entry = self[class_name]
        return Line(product_id=entry.id, class_name=class_name, name=entry.name, sku=entry.sku, **counts)
