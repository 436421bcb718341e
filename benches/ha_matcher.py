"""Scores Home Assistant's own matcher on the reflex's held-out sentences.

Run it with the Python of tests/rig/home-assistant. It carries nothing out. A sentence counts as
understood if it matches with the labelled entities among its targets; values are not checked.
"""

import asyncio
import logging
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from homeassistant import bootstrap, loader
from homeassistant.components.conversation import ConversationInput
from homeassistant.components.conversation.agent_manager import get_agent_manager
from homeassistant.components.homeassistant.exposed_entities import async_expose_entity
from homeassistant.config_entries import ConfigEntry
from homeassistant.core import Context, HomeAssistant
from homeassistant.helpers import area_registry, device_registry, entity_registry, floor_registry

SET = Path(__file__).parent.parent / "actors/reflex/tests/sentences/held_out"
# A label with no entity needs an intent with this word in its name.
INTENT_WORDS = {"timer": "Timer", "later": "Timer", "time": "Time", "date": "Date", "nevermind": "Nevermind"}
# These intents find their own target, which the recogniser does not report.
IMPLIED = ("Media", "Volume", "Climate", "Weather", "Vacuum", "ShoppingList")


def add_house(hass: HomeAssistant, house: str) -> dict[str, str]:
    """Registers the house's entities, and gives a device in each area by the area's name."""
    entry = ConfigEntry(
        domain="held_out", title="", data={}, options={}, source="user", unique_id=None,
        version=1, minor_version=1, discovery_keys={}, subentries_data=None,
    )  # fmt: skip
    hass.config_entries._entries[entry.entry_id] = entry
    areas, floors = area_registry.async_get(hass), floor_registry.async_get(hass)
    devices, entities = device_registry.async_get(hass), entity_registry.async_get(hass)
    satellites = {}
    for line in (SET / f"house-{house}.txt").read_text().splitlines():
        entity_id, names, device_class, area, floor, state, _ = (cell.strip() for cell in line.split("|"))
        (domain, object_id), (name, *aliases) = entity_id.split("."), names.split(", ")
        area_id = None if area == "-" else areas.async_get_or_create(area).id
        if area_id and floor != "-":
            known = floors.async_get_floor_by_name(floor) or floors.async_create(floor)
            areas.async_update(area_id, floor_id=known.floor_id)
        if area_id:
            device = devices.async_get_or_create(config_entry_id=entry.entry_id, identifiers={("room", area)})
            satellites[area] = devices.async_update_device(device.id, area_id=area_id).id
        made = entities.async_get_or_create(domain, "held_out", object_id, suggested_object_id=object_id)
        entities.async_update_entity(made.entity_id, name=name, aliases=[name, *aliases], area_id=area_id)
        attributes = {"friendly_name": name} | ({} if device_class == "-" else {"device_class": device_class})
        hass.states.async_set(made.entity_id, state, attributes)
        async_expose_entity(hass, "conversation", made.entity_id, True)
    return satellites


def is_right(kind: str, label: str, result: dict[str, Any] | None) -> bool:
    if not result or not result["match"]:
        return kind == "trap"
    intent, targets = result["intent"]["name"], set(result["targets"])
    is_implied = any(word in intent for word in IMPLIED)
    if kind == "trap":
        return "Get" in intent or "Status" in intent or not (targets or is_implied or "Timer" in intent)
    first_word = label.split()[0]
    if first_word in INTENT_WORDS:
        return INTENT_WORDS[first_word] in intent
    wanted = {entity_id for call in label.split("; ") for entity_id in call.split()[1].split(",")}
    return "; " not in label and (wanted <= targets or is_implied)


async def score(house: str, right: Counter[str], total: Counter[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        hass = HomeAssistant(folder)
        hass.config.skip_pip = True
        loader.async_setup(hass)
        bootstrap.DEFAULT_INTEGRATIONS.clear()
        await bootstrap.async_from_config_dict({"conversation": {}, "http": {"server_host": "127.0.0.1"}}, hass)
        satellites, agent = add_house(hass, house), get_agent_manager(hass).default_agent
        for line in (SET / "sentences.tsv").read_text().splitlines():
            own_house, room, kind, sentence, label = line.split("\t")
            if own_house == house:
                said = ConversationInput(sentence, Context(), None, satellites.get(room), None, "en", agent.entity_id)
                right[kind] += is_right(kind, label, await agent.async_debug_recognize(said))
                total[kind] += 1
        await hass.async_stop(force=True)


def main() -> None:
    logging.basicConfig(level=logging.ERROR)
    right, total = Counter[str](), Counter[str]()
    for house in "abc":
        asyncio.run(score(house, right, total))
    for kind, count in total.items():
        print(f"{kind}: {right[kind]} of {count}")


if __name__ == "__main__":
    main()
