package trephine_library

import com.google.common.cache.CacheBuilder
import com.google.common.cache.Weigher
import groovy.transform.CompileStatic
import qupath.lib.images.servers.ImageServerProvider
import qupath.lib.regions.RegionRequest

import java.awt.image.BufferedImage
import java.awt.image.DataBuffer

/** QuPath's window and command line keep decoded tiles in a quarter of Java's memory. Its core alone keeps none. */
@CompileStatic
class TileCache implements Weigher<RegionRequest, BufferedImage> {
    /** For the servers built from now on: none, or an empty cache, as a file may have changed since it was read. */
    static void renew(boolean wanted) {
        Map<RegionRequest, BufferedImage> tiles = !wanted ? null : CacheBuilder.newBuilder().softValues()
            .maximumWeight(Runtime.getRuntime().maxMemory() >> 12).weigher(new TileCache()).build().asMap()
        ImageServerProvider.setCache(tiles, BufferedImage)
    }

    /** In kilobytes. */
    int weigh(RegionRequest request, BufferedImage tile) {
        DataBuffer data = tile.getRaster().getDataBuffer()
        (int) ((long) data.getSize() * data.getNumBanks() * DataBuffer.getDataTypeSize(data.getDataType()) >> 13) + 1
    }
}
