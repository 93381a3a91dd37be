"""A combo box of the bundled models and the user's model files."""

from pathlib import Path

import qt

from PancreasRadiomicsLib.modelling.serialization.model_file import Model

from ..state import catalogue
from ..state.session import PanelSession
from .forms import ComboItem, ask_path, connect_combo, fill_combo, format_tooltip

_OPEN_FILE = "(open)"
_MAX_RECENT_FILES = 8


def select_model_file(session: PanelSession, path: Path) -> None:
    """Select a model file, reading it again, and add it to the recent files."""
    catalogue.clear_model_file_cache()
    other_paths = [other_path for other_path in session.state.settings.model_paths if other_path != str(path)]
    session.update_settings(model=str(path), model_paths=(str(path), *other_paths[: _MAX_RECENT_FILES - 1]))


class ModelSelector:
    """Fills `combo`, and makes its selection the session's model."""

    def __init__(self, session: PanelSession, combo: qt.QComboBox) -> None:
        self._session = session
        self._combo = combo
        connect_combo(combo, self._on_selected)

    def refresh(self) -> None:
        selection = self._session.selection
        items: list[ComboItem] = [("", "None", "")]
        for name in catalogue.BUNDLED_MODEL_NAMES:
            if isinstance(model := catalogue.load_cached_model(name), Model):
                items.append((name, model.card.display_title, f"{model.card.title} ({name})"))
        items += [(path, format_model_title(path), path) for path in self._session.state.settings.model_paths]
        fill_combo(self._combo, [*items, (_OPEN_FILE, "Open a model file...", "")], selection.model_name)
        selected_model = selection.model
        self._combo.toolTip = format_tooltip(
            selected_model.card.title if selected_model else "The guideline or model to apply.",
            selection.model_name,
        )

    def _on_selected(self, name: str) -> None:
        if name != _OPEN_FILE:
            self._session.update_settings(model=name)
        elif path := ask_path("Open a model", name_filter="Models (*.json)"):
            select_model_file(self._session, path)
        else:
            self.refresh()


def format_model_title(name: str) -> str:
    """Return the display title of a bundled model's name, a model file's path, or "" for no model."""
    if name in catalogue.BUNDLED_MODEL_NAMES and isinstance(
        model := catalogue.load_cached_model(name), Model
    ):
        return model.card.display_title
    path = Path(name)
    if path.name == "model.json":  # Training gives every model this name, so its directories identify it.
        return f"{path.parent.name} ({path.parent.parent.name})"
    return path.stem or "None"
