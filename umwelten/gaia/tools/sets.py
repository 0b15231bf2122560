"""All of the fleet's tools. They are for operators, unless `sharedTools` names one."""

from dataclasses import replace

from umwelten.core.tools import AnyTool
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.tools.asking import asking_tools
from umwelten.gaia.tools.credentials import catalogue_tools, secret_tools
from umwelten.gaia.tools.declaring import declaring_tools
from umwelten.gaia.tools.lifecycle import lifecycle_tools
from umwelten.gaia.tools.skills import skill_tools


def fleet_tools(fleet: Fleet) -> list[AnyTool]:
    sets = (lifecycle_tools, declaring_tools, asking_tools, secret_tools, catalogue_tools, skill_tools)
    return [replace(each, _is_for_operators=True) for tools in sets for each in tools(fleet)]
