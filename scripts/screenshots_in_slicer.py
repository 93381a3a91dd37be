"""The tutorial's steps, which scripts/screenshots.py runs inside Slicer."""

import sys
from pathlib import Path

import numpy as np
import qt
import slicer
from PIL import Image

sys.path.append(str(Path(__file__).resolve().parents[1] / "Testing"))
from PancreasRadiomicsPanel.views.slice_views import convert_lps_to_ras
from PancreasRadiomicsPanel.widgets.forms import block_signals
from support import gui_actions as user
from support.shared_data import REAL_MASK

ARGUMENTS = [argument for argument in sys.argv[1:] if argument != "--"]
TEMP_DIRECTORY, IMAGE_DIRECTORY = map(Path, ARGUMENTS[:2])
TUTORIAL_DIRECTORY = TEMP_DIRECTORY / "tutorial"
WINDOW = slicer.util.mainWindow()
DOCK = WINDOW.findChild(qt.QDockWidget, "PanelDockWidget")


def save_screenshot(name, widget=WINDOW):
    """Save `widget` as a PNG with 256 colours, without the temporary directory's path."""
    user.process_events(300)
    user.wait_until_laid_out(DOCK)
    slicer.util.forceRenderAllViews()
    temp_path = str(TEMP_DIRECTORY)
    original_texts = {edit: edit.text for edit in widget.findChildren(qt.QLineEdit) if temp_path in edit.text}
    set_texts({edit: text.replace(temp_path, "...") for edit, text in original_texts.items()})
    assert temp_path not in user.get_visible_text(widget)
    path = IMAGE_DIRECTORY / f"{name}.png"
    widget.grab().save(str(path))
    set_texts(original_texts)
    image = Image.open(path).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, 2, dither=Image.Dither.NONE).save(path, optimize=True)


def set_texts(texts):
    for edit, text in texts.items():
        with block_signals(edit):
            edit.text = text


def scroll_to_widget(widget):
    user.wait_until_idle()
    user.process_events(300)
    area = widget
    while not area.inherits("QScrollArea"):
        area = area.parent()
    area.verticalScrollBar().value = widget.mapTo(area.widget(), qt.QPoint(0, 0)).y()


def close_scene(panel, protocol="ipmn-risk"):
    slicer.mrmlScene.Clear()
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
    user.wait_until_idle()
    panel.session.update_settings(collapsed={})
    user.select_item(panel.case.ui.protocolCombo, protocol)


def load_sample(panel, protocol="ipmn-risk"):
    close_scene(panel, protocol)
    user.click_button(panel.case.ui.sampleButton)
    user.click_button(panel.result.ui.extractButton)


def show_line(panel, column):
    panel.result.summary.ui.sizesLabel.linkActivated(column)
    user.wait_until_idle()


def capture_real_ct(panel):
    close_scene(panel)
    slicer.util.loadVolume(str(TEMP_DIRECTORY / "NIH CT with a synthetic cyst.nrrd"))
    slicer.util.loadSegmentation(str(REAL_MASK), {"name": "pancreas"})
    user.wait_until_idle()
    centre_ras = convert_lps_to_ras(np.loadtxt(TEMP_DIRECTORY / "cyst-centre.txt"))
    user.click_button(panel.case.ui.cystButton)
    user.drag_in_red_view(centre_ras, centre_ras)
    user.wait_until_idle()
    slicer.util.selectModule("PancreasRadiomics")
    user.wait_until_idle()
    user.click_button(panel.result.ui.allAbsentButton)
    panel.session.selection.segmentation.GetDisplayNode().SetVisibility2DFill(False)
    panel.session.selection.segmentation.GetDisplayNode().SetSliceIntersectionThickness(2)
    show_line(panel, "lesion_original_pieces_AxialDiameter")
    scroll_to_widget(panel.case.widget)
    save_screenshot("panel")


def capture_result(panel):
    load_sample(panel)
    user.click_button(panel.result.findings.fields["nodule_enhancing"].buttons["yes"])
    user.click_button(panel.result.ui.allAbsentButton)
    save_screenshot("result", panel.result.widget)
    user.click_button(panel.case.ui.editProtocolButton)
    save_screenshot("protocol", panel.case.protocol_dialog.widget)
    panel.case.protocol_dialog.widget.reject()
    user.click_button(panel.case.ui.editSegmentsButton)
    centre_ras = panel.session.selection.segmentation.GetSegmentCenterRAS("lesion")
    user.paint_stroke(np.add(centre_ras, (10, 8, 0)), np.add(centre_ras, (14, 0, 0)), diameter_mm=6)
    user.wait_until_idle()
    save_screenshot("editor")
    slicer.util.selectModule("PancreasRadiomics")


def capture_features(panel):
    load_sample(panel)
    ui = panel.features.ui
    user.enter_text(ui.searchBox, "lesion")
    user.click_row(ui.featureTable, 2)
    user.click_button(ui.mapButton)
    scroll_to_widget(panel.features.widget)
    save_screenshot("features")
    load_sample(panel, "whole-pancreas")
    ui = panel.stability.ui
    user.click_button(ui.runButton)
    rotation = next(text for text in user.get_item_texts(ui.variantCombo) if "9" in text and "Rotat" in text)
    user.select_item(ui.variantCombo, rotation)
    user.click_button(ui.plotButton)
    scroll_to_widget(panel.stability.widget)
    save_screenshot("stability")


def capture_study(panel):
    close_scene(panel)
    ui = panel.cohort.ui
    user.click_button(ui.tutorialButton, dialog_path=TUTORIAL_DIRECTORY)
    user.click_button(ui.reviewButton)
    user.press_shortcut("A")
    save_screenshot("cohort", ui.casesGroup)
    user.click_button(ui.extractButton)
    user.click_button(ui.stabilityButton)
    ui = panel.training.ui
    user.enter_text(ui.tablePath, TUTORIAL_DIRECTORY / "hospital-a.csv")
    user.select_item(ui.outcomeCombo, "Pathology")
    user.check_item(ui.positiveCombo, "high risk")
    user.check_item(ui.predictorsCombo, "Age")
    user.select_item(ui.recipeCombo, "logistic")
    user.click_button(ui.trainButton)
    save_screenshot("training", ui.trainGroup)
    ui = panel.validation.ui
    user.click_button(ui.directoryButton, dialog_path=TUTORIAL_DIRECTORY / "hospital-b")
    user.enter_text(ui.tablePath, TUTORIAL_DIRECTORY / "hospital-b.csv")
    user.click_button(ui.validateButton)
    save_screenshot("validation", ui.validateGroup)
    load_sample(panel)
    user.enter_text(panel.result.findings.fields["Age"].edit, "71")
    user.click_button(panel.model_details.ui.rangeButton)
    save_screenshot("model-details", panel.model_details.widget)


def capture_follow_up(panel):
    close_scene(panel)
    user.select_item(panel.case.ui.modelCombo, "ipmn-kyoto-2024")
    directory = TUTORIAL_DIRECTORY / "follow-up"
    visits = {
        scan_date: (
            slicer.util.loadVolume(str(directory / f"venous-{scan_date}.nrrd")),
            slicer.util.loadSegmentation(str(directory / f"segmentation-{scan_date}.seg.nrrd")),
        )
        for scan_date in ("2023-03-01", "2024-03-01")
    }
    user.wait_until_idle()
    for scan_date, (volume, segmentation) in visits.items():
        user.select_node(panel.case.ui.venousSelector, volume)
        user.select_node(panel.case.ui.segmentationSelector, segmentation)
        user.enter_text(panel.follow_up.ui.dateEdit, scan_date)
    user.click_button(panel.follow_up.ui.sideBySideButton)
    panel.result.ui.findingsGroup.collapsed = True
    scroll_to_widget(panel.follow_up.widget)
    save_screenshot("follow-up")


def main():
    steps = {
        "real_ct": capture_real_ct,
        "result": capture_result,
        "features": capture_features,
        "study": capture_study,
        "follow_up": capture_follow_up,
    }
    panel = user.open_panel((1360, 1000))
    slicer.util.setModulePanelTitleVisible(False)
    slicer.util.setStatusBarVisible(False)
    WINDOW.resizeDocks([DOCK], [500], qt.Qt.Horizontal)
    for name in ARGUMENTS[2:] or steps:
        steps[name](panel)
        errors = [
            status.error for section in panel.sections for status in section.job_statuses if status.error
        ]
        assert not errors, errors


main()
