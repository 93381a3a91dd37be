"""The colours of overlays and plots, as RGB fractions."""

type Colour = tuple[float, float, float]

#: Okabe and Ito's palette, which readers with a colour vision deficiency can distinguish.
SERIES_COLOURS: tuple[Colour, ...] = (
    (0.0, 0.45, 0.7),
    (0.9, 0.62, 0.0),
    (0.0, 0.62, 0.45),
    (0.84, 0.37, 0.0),
    (0.34, 0.71, 0.91),
    (0.8, 0.47, 0.65),
    (0.5, 0.5, 0.5),
)
RIF_COLOURS: dict[str, Colour] = {
    "boundary": (0.34, 0.71, 0.91),
    "marked": (1.0, 0.9, 0.2),
    "largest component": (0.9, 0.2, 0.2),
}
CONTOUR_COLOUR: Colour = (1.0, 0.3, 1.0)
MEASUREMENT_COLOUR: Colour = (0.3, 1.0, 0.5)
