export default { serverExternalPackages: ['ratewell'] }
