"""Looking closely at a bundle: the HTML report, robustness and Grad-CAM."""
