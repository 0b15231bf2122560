"""An envelope as Temporal's search attributes."""

from collections.abc import Mapping

from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from umwelten.infra.temporal_server import SEARCH_ATTRIBUTES


def labels_of(store: str, envelope: Mapping[str, str | None]) -> TypedSearchAttributes:
    values = {**envelope, "store": store}
    return TypedSearchAttributes(
        [
            SearchAttributePair(SearchAttributeKey.for_keyword(name), value)
            for field, name in SEARCH_ATTRIBUTES.items()
            if (value := values.get(field)) is not None
        ]
    )
