"""Trains DFM models: data, networks, flow, losses and the three-stage trainer."""
