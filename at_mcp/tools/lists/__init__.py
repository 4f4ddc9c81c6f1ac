"""Lists and starter packs."""

from at_mcp.toolkit.declaration import Family
from at_mcp.tools.lists import reads, starter_packs, writes

FAMILY = Family(
    "lists",
    [
        reads.get_list,
        reads.get_lists,
        reads.get_starter_pack,
        reads.get_starter_packs,
        starter_packs.create_starter_pack,
        starter_packs.update_starter_pack,
        starter_packs.delete_starter_pack,
        starter_packs.set_list_opt_out,
        writes.create_list,
        writes.update_list,
        writes.delete_list,
        writes.add_to_list,
        writes.remove_from_list,
    ],
)
