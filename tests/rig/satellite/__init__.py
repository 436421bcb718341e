"""An Assist satellite with no hardware, which Home Assistant's demo lacks."""


async def async_setup_entry(hass, entry):
    await hass.config_entries.async_forward_entry_setups(entry, ["assist_satellite"])
    return True


async def async_unload_entry(hass, entry):
    return await hass.config_entries.async_unload_platforms(entry, ["assist_satellite"])
