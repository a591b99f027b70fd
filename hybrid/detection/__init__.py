"""From residuals to scores, alarms, diagnoses and forecasts."""
