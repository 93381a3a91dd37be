"""Operate the panel as a user does, inside Slicer: click, type, select, paint and respond to dialogs."""

import time
from contextlib import contextmanager

import qt
import slicer
import vtk

from PancreasRadiomicsBackend.jobs import Job

_COLLAPSIBLE_CLASSES = ("ctkCollapsibleButton", "ctkCollapsibleGroupBox")


def open_panel(window_size=(1500, 1150)):
    slicer.util.mainWindow().resize(*window_size)
    # The data probe's text would widen the dock, and so move the views, in the middle of a stroke.
    slicer.util.setDataProbeVisible(False)
    slicer.util.selectModule("PancreasRadiomics")
    process_events()
    return slicer.util.getModuleWidget("PancreasRadiomics").panel


def process_events(duration_ms=60):
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(duration_ms, loop.quit)
    loop.exec_()


def wait_until(condition, timeout_s=600, step_ms=20):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"the condition was not met within {timeout_s} s"
        process_events(step_ms)


def is_idle():
    """Return whether no job is running and no refresh is pending."""
    session = slicer.util.getModuleWidget("PancreasRadiomics").panel.session
    return not Job.active_jobs and not session.refresh_pending


def wait_until_idle():
    """Wait until the panel is idle and has been repainted."""
    wait_until(lambda: is_idle() and (process_events(20) or is_idle()))


def expand_parents(widget):
    """Expand the collapsed groups that contain `widget`, outermost first."""
    parents = []
    while widget := widget.parent():
        parents.insert(0, widget)
    for parent in parents:
        if parent.className() in _COLLAPSIBLE_CLASSES and parent.collapsed:
            parent.collapsed = False
            wait_until_idle()


def reveal_widget(widget):
    """Expand the groups that contain `widget`, and assert that a user could operate it."""
    expand_parents(widget)
    assert widget.isVisible(), f"{widget.name} is hidden"
    assert widget.isEnabled(), f"{widget.name} is disabled"
    return widget


def click_button(button, dialog_path=None, wait=True):
    """Click `button`. `dialog_path` is entered into the file dialog that it opens."""
    _run_action(reveal_widget(button).click, dialog_path, wait)


def select_item(combo, text, dialog_path=None):
    """Select the item whose text, or else whose value, is `text`."""
    row = reveal_widget(combo).findText(text)
    row = row if row >= 0 else combo.findData(text)
    assert row >= 0, f"{text!r} is not among {get_item_texts(combo)}"
    _run_action(lambda: (combo.setCurrentIndex(row), combo.activated(row)), dialog_path, wait=True)


def select_node(selector, node):
    reveal_widget(selector).setCurrentNode(node)
    wait_until_idle()


def get_item_texts(combo):
    expand_parents(combo)
    return [combo.itemText(row) for row in range(combo.count)]


def check_item(combo, text):
    row = reveal_widget(combo).findText(text)
    assert row >= 0, f"{text!r} is not among {get_item_texts(combo)}"
    combo.setCheckState(combo.model().index(row, 0), qt.Qt.Checked)
    wait_until_idle()


def enter_text(field, text):
    """Replace the text of a line edit, or of a widget that contains one, and press Enter."""
    reveal_widget(field)
    edit = field if field.inherits("QLineEdit") else field.findChild(qt.QLineEdit)
    edit.selectAll()
    edit.insert(str(text))
    slicer.app.sendEvent(edit, qt.QKeyEvent(qt.QEvent.KeyPress, qt.Qt.Key_Return, qt.Qt.NoModifier))
    wait_until_idle()


def press_shortcut(key):
    """Activate the main window's enabled shortcut for `key`. Return whether there is one."""
    for shortcut in slicer.util.mainWindow().findChildren(qt.QShortcut):
        if shortcut.enabled and shortcut.key.toString() == key:
            shortcut.activated()
            wait_until_idle()
            return True
    return False


def get_table_cells(view):
    expand_parents(view)
    model = view.model()
    columns = range(model.columnCount())
    return [[model.data(model.index(row, column)) for column in columns] for row in range(model.rowCount())]


def click_row(view, row, double=False):
    index = reveal_widget(view).model().index(row, 0)
    view.scrollTo(index)
    position = qt.QPointF(view.visualRect(index).center())
    event_types = [qt.QEvent.MouseButtonPress, qt.QEvent.MouseButtonRelease]
    for event_type in [*event_types, qt.QEvent.MouseButtonDblClick] if double else event_types:
        event = qt.QMouseEvent(event_type, position, qt.Qt.LeftButton, qt.Qt.LeftButton, qt.Qt.NoModifier)
        slicer.app.sendEvent(view.viewport(), event)
    wait_until_idle()


def get_visible_text(widget):
    """Return the text of every visible label in `widget`, as it reads on the screen."""
    texts = []
    for label in widget.findChildren(qt.QLabel):
        if label.isVisible():
            is_rich = label.textFormat == qt.Qt.RichText
            texts.append(
                qt.QTextDocumentFragment.fromHtml(label.text).toPlainText() if is_rich else label.text
            )
    return " ".join(" ".join(texts).split())


def is_on_screen(widget):
    """Return whether all of `widget` is visible without scrolling."""
    return widget.visibleRegion().boundingRect().height() == widget.height


def wait_until_laid_out(widget):
    """Wait until no visible label is clipped. A label in a collapsed group has no height at all."""

    def list_clipped_texts():
        labels = [label for label in widget.findChildren(qt.QLabel) if label.isVisible()]
        return [label.text for label in labels if 0 < label.height < label.heightForWidth(label.width)]

    deadline = time.monotonic() + 5
    while clipped_texts := list_clipped_texts():
        assert time.monotonic() < deadline, f"these labels are clipped: {clipped_texts}"
        process_events()


def get_segment_editor():
    return slicer.util.getModuleWidget("SegmentEditor").editor


def get_live_values_text():
    docks = slicer.util.mainWindow().findChildren(qt.QDockWidget, "PancreasRadiomicsLiveValues")
    return " ".join(map(get_visible_text, docks))


def get_effect_options():
    return get_segment_editor().effectByName("Pancreas radiomics").self().options


def paint_stroke(start_ras, end_ras, diameter_mm=8, effect="Paint"):
    """Drag the real brush across the red view, between two points of one axial slice."""
    editor = get_segment_editor()
    editor.setActiveEffectByName(effect)
    editor.activeEffect().setCommonParameter("BrushDiameterIsRelative", 0)
    editor.activeEffect().setCommonParameter("BrushAbsoluteDiameter", str(diameter_mm))
    drag_in_red_view(start_ras, end_ras, step_count=6)


def drag_in_red_view(start_ras, end_ras, step_count=1):
    """Press the left button at `start_ras` and release it at `end_ras`, on the slice through the first."""
    view = slicer.app.layoutManager().sliceWidget("Red")
    slice_node = view.mrmlSliceNode()
    slice_node.JumpSliceByOffsetting(*start_ras)
    size = None
    while size != (size := slice_node.GetDimensions()):  # An effect's options may widen the dock.
        process_events(120)
    ras_to_xy = vtk.vtkMatrix4x4()
    vtk.vtkMatrix4x4.Invert(slice_node.GetXYToRAS(), ras_to_xy)
    start, end = (
        [round(value) for value in ras_to_xy.MultiplyPoint((*ras, 1))[:2]] for ras in (start_ras, end_ras)
    )
    slicer.util.clickAndDrag(view, button=None, start=start, end=start, steps=1)  # Hover first.
    slicer.util.clickAndDrag(view, start=start, end=end, steps=step_count)


@contextmanager
def respond_to_message_boxes(button, delay_ms=20):
    """Click the standard `button` in each message box that stays open for `delay_ms`. Yield their prompts."""
    prompts = []
    previous_dialog = None

    def respond():
        nonlocal previous_dialog
        dialog = slicer.app.activeModalWidget()
        if dialog and dialog is previous_dialog and dialog.inherits("QMessageBox"):
            prompts.append(dialog.text)
            dialog.button(button).click()
        previous_dialog = dialog

    timer = qt.QTimer()
    timer.connect("timeout()", respond)
    timer.start(delay_ms)
    try:
        yield prompts
    finally:
        timer.stop()


def _run_action(action, dialog_path, wait):
    def enter_path():
        dialog = slicer.app.activeModalWidget()
        if dialog and dialog.inherits("QFileDialog"):
            timer.stop()
            dialog.setOption(qt.QFileDialog.DontConfirmOverwrite, True)
            dialog.findChild(qt.QLineEdit, "fileNameEdit").text = str(dialog_path)
            dialog.accept()

    timer = qt.QTimer()
    timer.connect("timeout()", enter_path)
    if dialog_path is not None:
        slicer.app.setAttribute(qt.Qt.AA_DontUseNativeDialogs, True)
        timer.start(1)
    action()
    is_unanswered = timer.isActive()
    timer.stop()
    assert not is_unanswered, "no file dialog opened"
    if wait:
        wait_until_idle()
