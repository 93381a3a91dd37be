"""Parent transforms, for comparing the results of transformed nodes with those of hardened nodes."""

from itertools import product

import vtk

from PancreasRadiomicsBackend.slicer_types import MrmlNode, MrmlScene


def add_rigid_transform(scene: MrmlScene) -> MrmlNode:
    """Add a rotation by 4 degrees about an oblique axis, with a translation by a few millimetres."""
    transform = vtk.vtkTransform()
    transform.Translate(1.3, -2.1, 0.7)
    transform.RotateWXYZ(4, 1, 2, 3)
    node = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(transform.GetMatrix())
    return node


def add_thin_plate_transform(scene: MrmlScene) -> MrmlNode:
    """Add a thin-plate spline that displaces the origin by a few millimetres and fixes distant corners."""
    source_points = vtk.vtkPoints()
    target_points = vtk.vtkPoints()
    for corner in product((-150, 150), repeat=3):
        source_points.InsertNextPoint(corner)
        target_points.InsertNextPoint(corner)
    source_points.InsertNextPoint(0, 0, 0)
    target_points.InsertNextPoint(3.1, -2.3, 1.7)
    spline = vtk.vtkThinPlateSplineTransform()
    spline.SetBasisToR()
    spline.SetSourceLandmarks(source_points)
    spline.SetTargetLandmarks(target_points)
    node = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    node.SetAndObserveTransformFromParent(spline)
    return node
