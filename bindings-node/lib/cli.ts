#!/usr/bin/env node
import { addon } from './addon'

process.exitCode = addon.runCommand(process.argv.slice(1))
