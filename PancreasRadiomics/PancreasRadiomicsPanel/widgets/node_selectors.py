"""Bind node selectors to the references of the parameter node."""

from collections.abc import Mapping
from functools import partial

import slicer

from ..state.session import PanelSession
from .forms import block_signals


class NodeSelectors:
    """Each of `selectors` displays and sets the reference that its key names."""

    def __init__(self, session: PanelSession, selectors: Mapping[str, slicer.qMRMLNodeComboBox]) -> None:
        self._session = session
        self._selectors = selectors
        for name, selector in selectors.items():
            selector.connect("currentNodeChanged(vtkMRMLNode*)", partial(session.select_node, name))

    def refresh(self) -> None:
        """Display the referenced nodes, and hide this module's overlays from the lists."""
        hidden_ids = tuple(node.GetID() for node in self._session.views.get_nodes())
        for name, selector in self._selectors.items():
            node = self._session.state.get_reference(name)
            with block_signals(selector):
                if tuple(selector.sortFilterProxyModel().hiddenNodeIDs) != hidden_ids:
                    selector.sortFilterProxyModel().hiddenNodeIDs = hidden_ids
                if selector.currentNode() is not node:
                    selector.setCurrentNode(node)
