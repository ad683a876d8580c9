// The chart library is loaded by a script element, and not as a module.
declare const uPlot: typeof import("uplot");
