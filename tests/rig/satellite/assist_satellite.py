from homeassistant.components import assist_satellite as base


async def async_setup_entry(hass, entry, add_entities):
    add_entities([Satellite()])


class Satellite(base.AssistSatelliteEntity):
    """Shows what it last announced in its attribute `said`."""

    _attr_name = "Voice"
    _attr_unique_id = "voice"
    _attr_supported_features = base.AssistSatelliteEntityFeature.ANNOUNCE

    def __init__(self):
        self.entity_id = "assist_satellite.voice"
        self._attr_device_info = {"identifiers": {("satellite", "voice")}, "name": "Voice"}

    async def async_announce(self, announcement):
        self._attr_extra_state_attributes = {"said": announcement.message}

    def async_get_configuration(self):
        return base.AssistSatelliteConfiguration([], [], 0)

    async def async_set_configuration(self, config):
        pass

    def on_pipeline_event(self, event):
        pass
