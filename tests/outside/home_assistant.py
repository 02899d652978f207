"""home_assistant.py INTEGRATION URL MODEL: sets it up, and asks it to switch a light on.

It runs in Home Assistant's own Python, keeps its files in the current folder, and prints JSON.
"""

import asyncio
import json
import os
import sys

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.components import conversation, light
from homeassistant.helpers import area_registry, entity_registry
from homeassistant.setup import async_setup_component
from ports import free_port


def stay_on_loopback(event, arguments):
    """Home Assistant looks for the route to the internet, and does without one."""
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        if arguments[1][0] != "127.0.0.1":
            raise OSError(f"{arguments[1]} is not on loopback")


class Lamp(light.LightEntity):
    _attr_name = "Hall lamp"
    _attr_unique_id = "lamp"
    _attr_is_on = False
    _attr_color_mode = light.ColorMode.ONOFF
    _attr_supported_color_modes = {light.ColorMode.ONOFF}

    async def async_turn_on(self, **_):
        self._attr_is_on = True


async def start():
    """With no more than a conversation needs, and so without discovery."""
    hass = core.HomeAssistant(os.getcwd())
    hass.config.skip_pip = True
    loader.async_setup(hass)
    config = {"http": {"server_host": "127.0.0.1", "server_port": free_port()}}
    hass.config_entries = config_entries.ConfigEntries(hass, config)
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    for domain in ("homeassistant", "http", "light", "conversation"):
        assert await async_setup_component(hass, domain, config), domain
    await hass.data[light.DATA_COMPONENT].async_add_entities([Lamp()])
    hall = area_registry.async_get(hass).async_create("Hall")
    entity_registry.async_get(hass).async_update_entity("light.hall_lamp", area_id=hall.id)
    await hass.async_start()
    return hass


async def fill_in(flows, handler, *forms):
    step = await flows.async_init(handler, context={"source": "user"})
    for form in forms:
        step = await flows.async_configure(step["flow_id"], form)
        assert not step.get("errors"), step
    assert step["type"] == "create_entry", step
    return step.get("result")


async def add_ollama(entries, url, model):
    entry = await fill_in(entries.flow, "ollama", {"url": url})
    agent = {"name": "Butler", "model": model, "llm_hass_api": ["assist"], "num_ctx": 8192}
    await fill_in(entries.subentries, (entry.entry_id, "conversation"), agent | {"think": False})


async def add_llama_cpp(entries, url, model):
    forms = {"base_url": f"{url}/v1"}, {"chat_model": model}
    entry = await fill_in(entries.flow, "llama_cpp", *forms)
    assert entry.data["streaming"]


async def main(integration, url, model):
    hass = await start()
    try:
        add = {"ollama": add_ollama, "llama_cpp": add_llama_cpp}[integration]
        await add(hass.config_entries, url, model)
        await hass.async_block_till_done()
        agents = set(hass.states.async_entity_ids("conversation"))
        (agent,) = agents - {conversation.HOME_ASSISTANT_AGENT}
        before = hass.states.get("light.hall_lamp").state
        result = await conversation.async_converse(
            hass, "Turn on the hall lamp.", None, core.Context(), agent_id=agent
        )
        after = hass.states.get("light.hall_lamp").state
        speech = result.response.speech["plain"]["speech"]
        print(json.dumps({"before": before, "after": after, "speech": speech}))
    finally:
        await hass.async_stop()


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    asyncio.run(main(*sys.argv[1:]))
